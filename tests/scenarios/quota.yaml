# Idle quota is lent, and taken back as far as the quota goes. What cannot be evicted stays within its own.
nodes:
  - {name: n1, gpus: 8xH100-80GB}
tenants:
  - {name: a, quota: 4}
  - {name: b, quota: 4}
jobs:
  - {name: pinned, tenant: b, gpu: 5, preemptible: false}
  - {name: a, count: 8, tenant: a, gpu: 1}
  - {name: b, count: 6, tenant: b, at: 10m, gpu: 1}
expect:
  - {name: a-*, state: running, evictions: 0, count: 4}
  - {name: a-*, state: waiting, evictions: 1, count: 4}
  - {name: b-*, state: running, start: 10m, count: 4}
  - {name: pinned, state: waiting, runs: 0, reason: quota}
