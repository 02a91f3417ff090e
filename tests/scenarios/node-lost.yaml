# A gang that loses a node starts over, and uses no retry.
nodes:
  - {name: n1, gpus: 1xL4}
  - {name: n2, gpus: 1xL4, down: {from: 5m, to: 8m}}
jobs:
  - {name: gang, workers: 2, gpu: 1, duration: 10m}
expect:
  - {name: gang, state: succeeded, runs: 2, evictions: 0, start: 8m}
