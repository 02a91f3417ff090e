# Kueue 2821: the freed space is held for the preemptor, though its victims are older and fit sooner.
nodes:
  - {name: n1, gpus: 4xA100-80GB}
tenants:
  - {name: owner, quota: 4}
  - {name: borrower}
jobs:
  - {name: victim, count: 4, tenant: borrower, gpu: 1, priority: 1000}
  - {name: preemptor, tenant: owner, at: 5m, gpu: 4, duration: 10m}
expect:
  - {name: preemptor, state: succeeded, start: 5m, runs: 1}
  - {name: victim-*, evictions: 1, runs: 2, start: 15m}
