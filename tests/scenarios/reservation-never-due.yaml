# Work within its quota keeps off a reservation with no known end for an hour at most.
until: 3h
nodes: [{name: n, count: 2, gpus: 8xH100-80GB}]
tenants: [{name: a, quota: 16}, {name: b, quota: 2}]
jobs:
  - {name: endless, tenant: b, gpu: 1}
  - {name: gang, tenant: a, at: 10s, workers: 2, gpu: 8}
  - {name: second, tenant: b, at: 1m, gpu: 1}
expect:
  - {name: second, start: 61m}
