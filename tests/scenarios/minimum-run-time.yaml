settings: {min_run_time: 5m}
nodes:
  - {name: n1, gpus: 1xL4}
jobs:
  - {name: low, gpu: 1}
  - {name: high, at: 10s, gpu: 1, priority: 90}
expect:
  - {name: high, start: 5m}
  - {name: low, evictions: 1, end: 5m}
