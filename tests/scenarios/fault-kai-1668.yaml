# KAI 1668: a share by memory counts against a limit.
nodes:
  - {name: n1, gpus: {count: 2, model: T4, memory: 16Gi}}
tenants:
  - {name: a, limit: 1}
jobs:
  - {name: half, count: 3, tenant: a, gpu: {memory: 8Gi}}
expect:
  - {name: half-*, state: running, count: 2}
  - {name: half-3, state: waiting, reason: limit}
