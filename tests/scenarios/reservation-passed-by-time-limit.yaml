nodes:
  - {name: n1, gpus: 8xH100-80GB}
jobs:
  - {name: first, gpu: 4, duration: 1h, time_limit: 1h}
  - {name: gang, at: 1m, workers: 2, gpu: 4}
  - {name: behind, at: 2m, gpu: 4, duration: 20m, time_limit: 30m, preemptible: false}
expect:
  - {name: behind, state: succeeded, start: 2m}
  - {name: gang, start: 1h}
