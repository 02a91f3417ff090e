# A job that needs its tenant's whole limit is not starved by that tenant's later small jobs.
nodes: [{name: n, count: 2, gpus: 8xH100-80GB}]
tenants: [{name: a, limit: 8}]
jobs:
  - {name: small, tenant: a, count: 200, every: 80s, gpu: 1, duration: 10m}
  - {name: large, tenant: a, at: 1000s, gpu: 8, duration: 10m}
expect:
  - {name: large, start_by: 1600s, evictions: 0}
