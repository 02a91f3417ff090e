# KAI 422: seven slices are one GPU, and two equal tenants split it four and three.
nodes:
  - {name: n1, gpus: 1xA100-80GB}
jobs:
  - {name: a, count: 7, tenant: a, gpu: {mig: 1g.10gb}}
  - {name: b, count: 7, tenant: b, gpu: {mig: 1g.10gb}}
expect:
  - {name: a-*, state: running, count: 4}
  - {name: b-*, state: running, count: 3}
  - {name: "*", evictions: 0}
