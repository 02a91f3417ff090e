# The victim's line holds the reservation, and still the room goes to the work that reclaimed it.
until: 1h
nodes: [{name: n, gpus: 8xH100-80GB}]
jobs:
  - {name: gang, tenant: a, count: 2, workers: 2, gpu: 4}
  - {name: small, tenant: b, at: 20m, gpu: 1, duration: 10m}
expect:
  - {name: small, start: 20m, runs: 1, state: succeeded}
