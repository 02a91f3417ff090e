nodes:
  - {name: n1, gpus: 8xL4}
jobs:
  - {name: sweep, gpu: 1, array: {count: 5, parallelism: 2}, duration: 10m}
  - {name: summary, after: sweep, duration: 1m}
  - {name: slow, duration: 1h, time_limit: 20m}
  - {name: never, after: slow}
  - {name: flaky, workers: 2, gpu: 1, duration: 5m, fails: 1, retries: 1}
expect:
  - {name: sweep.*, start: 10m, count: 2}
  - {name: summary, state: succeeded, start: 30m}
  - {name: slow, state: failed, end: 20m, reason: time_limit}
  - {name: never, state: failed, runs: 0, reason: slow}
  - {name: flaky, state: succeeded, runs: 2}
