nodes:
  - {name: fast, gpus: 4xH100-80GB}
  - {name: slow, gpus: 4xL4}
tenants:
  - {name: a, limit: 4, model_limits: {H100: 1}}
jobs:
  - {name: insists, count: 2, tenant: a, gpu: H100}
  - {name: any, count: 4, tenant: a, at: 1m, gpu: 1}
expect:
  - {name: insists-1, state: running}
  - {name: insists-2, state: waiting, reason: limit}
  - {name: any-*, state: running, nodes: slow, count: 3}
