# The tenant that has had the cluster to itself goes second.
nodes:
  - {name: n1, gpus: 8xH100-80GB}
jobs:
  - {name: earlier, tenant: greedy, gpu: 8, duration: 24h}
  - {name: again, tenant: greedy, at: 24h, gpu: 8, duration: 10m}
  - {name: first-time, tenant: modest, at: 24h, gpu: 8, duration: 10m}
expect:
  - {name: first-time, start: 24h, runs: 1}
  - {name: again, start: 24h10m}
