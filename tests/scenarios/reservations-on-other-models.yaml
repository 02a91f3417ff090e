# A gang that is stuck on one kind of node leaves others their own reservations.
until: 2h
nodes: [{name: t, count: 2, gpus: 4xT4}, {name: h, count: 2, gpus: 8xH100-80GB}]
jobs:
  - {name: endless, gpu: T4}
  - {name: stuck, at: 1s, workers: 2, gpu: "T4:4"}
  - {name: small, count: 80, every: 80s, gpu: H100, duration: 10m}
  - {name: gang, at: 1000s, workers: 2, gpu: "H100:8", duration: 10m}
expect:
  - {name: stuck, state: waiting}
  - {name: gang, start_by: 1600s}
