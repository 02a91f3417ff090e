# Another tenant's idle replica goes before any job, but a busy one and min_replicas stay.
until: 10m
nodes:
  - {name: n1, gpus: 4xL4}
tenants:
  - {name: serving, quota: 3}
  - {name: batch}
endpoints:
  - {name: idle, tenant: serving, gpu: 1, keep_warm: 1h, running: [{node: n1, gpus: [0], idle: 5m}]}
  - {name: busy, tenant: serving, gpu: 1, running: [{node: n1, gpus: [1], for: 5m}]}
  - {name: kept, tenant: serving, gpu: 1, min_replicas: 1, running: [{node: n1, gpus: [2], idle: 1h}]}
jobs:
  - {name: low, tenant: batch, gpu: 1, priority: 1}
  - {name: high, tenant: batch, at: 5m, gpu: 1}
expect:
  - {name: high, start: 5m, gpus: [[0]]}
  - {name: idle, state: cold, end: 5m}
  - {name: low, state: running, runs: 1}
  - {name: busy, state: running, runs: 1}
  - {name: kept, state: running, runs: 1}
