# KAI 1969: a stream of small jobs does not starve a gang.
nodes:
  - {name: n, count: 2, gpus: 8xH100-80GB}
jobs:
  - {name: small, count: 120, every: 45s, gpu: 1, duration: 10m}
  - {name: gang, at: 20m, workers: 2, gpu: 8, duration: 10m}
expect:
  - {name: gang, state: succeeded, start_by: 30m, runs: 1}
  - {name: small-*, state: succeeded}
