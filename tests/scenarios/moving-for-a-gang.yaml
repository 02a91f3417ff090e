# Borrowed work that can start again elsewhere is moved to free a whole node.
nodes:
  - {name: n, count: 2, gpus: 8xH100-80GB}
tenants:
  - {name: a}
  - {name: b}
jobs:
  - {name: small-1, tenant: b, gpu: 2, running: [{node: n-1, gpus: [0, 1], for: 5m}]}
  - {name: small-2, tenant: b, gpu: 2, running: [{node: n-2, gpus: [0, 1], for: 5m}]}
  - {name: gang, tenant: a, workers: 1, gpu: 8}
expect:
  - {name: gang, state: running, start: 0s}
  - {name: small-*, state: running, node_count: 1}
  - {name: small-*, evictions: 1, start: 0s, count: 1}
