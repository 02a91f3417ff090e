until: 10m
nodes:
  - {name: n1, gpus: 8xH100-80GB}
tenants:
  - {name: heavy, weight: 3}
  - {name: light, weight: 1}
  - {name: absent, quota: 8}
jobs:
  - {name: light, count: 8, tenant: light, gpu: 1}
  - {name: heavy, count: 8, tenant: heavy, gpu: 1}
expect:
  - {name: heavy-*, state: running, count: 6}
  - {name: light-*, state: running, count: 2}
