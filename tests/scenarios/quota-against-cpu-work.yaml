# A tenant with no quota cannot keep another from its GPUs by taking the CPUs beside them.
until: 1h
nodes: [{name: n, gpus: 8xH100-80GB, cpu: 8}]
tenants: [{name: a}, {name: b, quota: 8}]
jobs:
  - {name: crunch, tenant: a, cpu: 8}
  - {name: train, tenant: b, at: 5m, gpu: 8}
expect:
  - {name: train, start: 5m}
  - {name: crunch, state: waiting}
