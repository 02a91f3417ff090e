# Volcano 4947: a job that is partly over its quota is borrowed.
nodes:
  - {name: n1, gpus: 5xA100-80GB}
tenants:
  - {name: a, quota: 1}
  - {name: b, quota: 4}
jobs:
  - {name: over, tenant: a, gpu: 4}
  - {name: within, tenant: b, at: 5m, gpu: 4}
expect:
  - {name: over, state: waiting, evictions: 1, runs: 1}
  - {name: within, state: running, start: 5m, runs: 1}
