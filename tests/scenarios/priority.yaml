# It orders and evicts a tenant's own work, and means nothing to another tenant.
nodes:
  - {name: n1, gpus: 2xL4}
tenants:
  - {name: a, quota: 1}
  - {name: b, quota: 1}
jobs:
  - {name: others, tenant: b, gpu: 1, priority: 1}
  - {name: low, tenant: a, gpu: 1, priority: 10, duration: 1h}
  - {name: high, tenant: a, at: 5m, gpu: 1, priority: 90, duration: 10m}
  - {name: middle, tenant: a, at: 6m, gpu: 1, priority: 50, duration: 10m}
expect:
  - {name: high, start: 5m}
  - {name: middle, start: 15m}
  - {name: low, evictions: 1, start: 25m, end: 85m}
  - {name: others, state: running, runs: 1}
