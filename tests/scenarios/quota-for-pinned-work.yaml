# Work that is not preemptible pushes only lower priorities out of a full quota.
until: 1h
nodes: [{name: n, gpus: 8xH100-80GB}]
tenants: [{name: a, quota: 2}, {name: b}]
jobs:
  - {name: first, tenant: a, gpu: 2}
  - {name: equal, tenant: a, at: 5m, gpu: 2, preemptible: false}
  - {name: urgent, tenant: a, at: 10m, gpu: 2, preemptible: false, priority: 90}
expect:
  - {name: equal, state: waiting, reason: quota}
  - {name: urgent, start: 10m}
  - {name: first, evictions: 0}
