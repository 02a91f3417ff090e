# Tenants share a GPU only in a pool that allows it.
settings:
  pools: {mixed: {mix_tenants: true}}
nodes:
  - {name: n1, gpus: 1xL4}
  - {name: n2, gpus: 1xL4, pool: mixed}
jobs:
  - {name: apart-a, tenant: a, gpu: 0.25, pool: default}
  - {name: apart-b, tenant: b, gpu: 0.25, pool: default}
  - {name: mixed-a, tenant: a, gpu: 0.25, pool: mixed}
  - {name: mixed-b, tenant: b, gpu: 0.25, pool: mixed}
until: 30s
expect:
  - {name: apart-*, state: running, count: 1}
  - {name: mixed-*, state: running}
