# A job that needs its whole quota is not starved by later small jobs of its own tenant.
until: 2h
nodes: [{name: n, count: 2, gpus: 8xH100-80GB}]
tenants: [{name: a, quota: 8}, {name: b, quota: 8}]
jobs:
  - {name: theirs, tenant: b, gpu: 8}
  - {name: small, tenant: a, count: 200, every: 80s, gpu: 1, duration: 10m}
  - {name: large, tenant: a, at: 1000s, gpu: 8, duration: 10m}
expect:
  - {name: large, start_by: 1600s, evictions: 0}
