# Volcano 5984: no more is evicted than suffices.
nodes:
  - {name: n1, gpus: 8xA100-80GB}
  - {name: n2, gpus: 3xA100-80GB}
jobs:
  - {name: low, count: 11, gpu: 1}
  - {name: urgent, at: 5m, gpu: 1, priority: 90}
expect:
  - {name: urgent, state: running, start: 5m}
  - {name: low-*, evictions: 0, state: running, count: 10}
