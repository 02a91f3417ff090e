# Kueue 14570: of two gangs that want the same node in one round, one starts.
nodes:
  - {name: n1, gpus: 8xH100-80GB}
tenants:
  - {name: a, quota: 8}
  - {name: b, quota: 8}
jobs:
  - {name: gang-a, tenant: a, workers: 2, gpu: 4}
  - {name: gang-b, tenant: b, workers: 2, gpu: 4}
expect:
  - {name: gang-*, state: running, runs: 1, count: 1}
  - {name: gang-*, state: waiting, runs: 0, count: 1}
