nodes:
  - {name: n1, gpus: 8xH100-80GB}
tenants:
  - {name: owner, quota: 8}
  - {name: borrower}
jobs:
  - {name: first, tenant: owner, gpu: 4, duration: 1h}
  - {name: gang, tenant: borrower, at: 1m, workers: 2, gpu: 4}
  - {name: owned, tenant: owner, at: 2m, gpu: 4, duration: 2h, preemptible: false}
expect:
  - {name: owned, start: 2m, runs: 1}
  - {name: gang, start: 2h2m}
