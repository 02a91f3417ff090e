# The job has its GPU back once the replica is idle.
nodes:
  - {name: n1, gpus: 1xL4}
endpoints:
  - {name: chat, gpu: 1, calls: 1, at: 10m, duration: 5m, keep_warm: 1h}
jobs:
  - {name: train, gpu: 1, duration: 30m}
expect:
  - {name: chat, start: 10m, end: 15m}
  - {name: train, state: succeeded, evictions: 1, start: 15m, end: 45m}
