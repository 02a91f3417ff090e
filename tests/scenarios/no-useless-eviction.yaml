# Evicting all that may be evicted would not make room, so nothing is.
nodes:
  - {name: n1, gpus: 4xL4}
jobs:
  - {name: pinned, gpu: 2, preemptible: false}
  - {name: low, count: 2, gpu: 1}
  - {name: high, at: 5m, gpu: 3, priority: 90}
expect:
  - {name: high, state: waiting}
  - {name: low-*, state: running, runs: 1}
