# KAI 2209: fractions add up exactly, so 0.1 and 0.2 fill a limit of 0.3.
nodes:
  - {name: n1, gpus: 1xA100-80GB}
tenants:
  - {name: a, quota: 0.3, limit: 0.3}
jobs:
  - {name: first, tenant: a, gpu: 0.1}
  - {name: second, tenant: a, at: 1m, gpu: 0.2}
  - {name: third, tenant: a, at: 2m, gpu: 0.001}
expect:
  - {name: first, state: running, runs: 1}
  - {name: second, state: running, start: 1m}
  - {name: third, state: waiting, runs: 0, reason: limit}
