# KAI 1873: an overflowing request is refused, and does not stop a reclaim.
nodes:
  - {name: n1, gpus: 4xA100-80GB}
tenants:
  - {name: owner, quota: 2}
  - {name: borrower}
jobs:
  - {name: borrowed, count: 4, tenant: borrower, gpu: 1}
  - {name: huge, tenant: owner, at: 5m, gpu: 9223372036854775807}
  - {name: small, tenant: owner, at: 6m, gpu: 1}
expect:
  - {name: huge, state: refused, reason: "gpu:"}
  - {name: small, state: running, start: 6m}
  - {name: borrowed-*, state: running, evictions: 0, count: 3}
