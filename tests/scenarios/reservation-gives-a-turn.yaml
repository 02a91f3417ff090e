# The jobs that a gang displaced when its reservation fell due do not take the room back a minute later.
nodes: [{name: n, count: 2, gpus: 8xH100-80GB}]
jobs:
  - {name: small, tenant: a, count: 200, every: 80s, gpu: 1, duration: 10m}
  - {name: gang, tenant: b, at: 1000s, workers: 2, gpu: 8, duration: 10m}
expect:
  - {name: gang, start_by: 1600s, evictions: 0}
