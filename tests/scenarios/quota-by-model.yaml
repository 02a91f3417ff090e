# The owner's guarantee is of H100s, so it takes those back and leaves the borrower its L4s.
nodes:
  - {name: fast, gpus: 2xH100-80GB}
  - {name: slow, gpus: 2xL4}
tenants:
  - {name: owner, model_quotas: {H100: 2}}
  - {name: other, quota: 4, model_quotas: {H100: 0}}
jobs:
  - {name: on-fast, tenant: other, gpu: "H100:2"}
  - {name: on-slow, tenant: other, gpu: "L4:2"}
  - {name: owned, tenant: owner, at: 5m, gpu: "H100:2"}
expect:
  - {name: owned, state: running, start: 5m}
  - {name: on-fast, state: waiting, evictions: 1}
  - {name: on-slow, state: running, runs: 1}
