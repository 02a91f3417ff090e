# KAI 1565: work within its quota is not moved for another tenant.
nodes:
  - {name: n, count: 2, gpus: 8xH100-80GB}
tenants:
  - {name: a}
  - {name: b, quota: 8}
jobs:
  - {name: held-1, tenant: b, gpu: 4, running: [{node: n-1, gpus: [0, 1, 2, 3], for: 1h}]}
  - {name: held-2, tenant: b, gpu: 4, running: [{node: n-2, gpus: [0, 1, 2, 3], for: 1h}]}
  - {name: whole, tenant: a, gpu: 8}
expect:
  - {name: held-*, state: running, runs: 1}
  - {name: whole, state: waiting, runs: 0}
