# A fixed set of work goes quiet.
until: 2h
nodes:
  - {name: n0, gpus: "1xL4,2xA30"}
  - {name: n1, gpus: 1xA100-80GB}
tenants:
  - {name: a, model_quotas: {A100: 1}}
  - {name: b, quota: 2, weight: 3}
jobs:
  - {name: b-low, tenant: b, gpu: A100}
  - {name: a-gang, tenant: a, gpu: {memory: 10Gi}, workers: 3, priority: 90, leader: {gpu: 1}}
  - {name: other, gpu: A100}
  - {name: a-low, tenant: a, gpu: A100}
  - {name: b-high, tenant: b, at: 25m, gpu: 1, workers: 2, priority: 90}
expect:
  - {name: a-*, start_by: 1h}
  - {name: b-*, start_by: 1h}
