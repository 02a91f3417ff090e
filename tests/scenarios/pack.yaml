# Packing keeps whole nodes free.
nodes:
  - {name: n, count: 4, gpus: 4xA100-80GB}
jobs:
  - {name: small, count: 4, every: 1m, gpu: 1}
expect:
  - {name: small-*, state: running, node_count: 1}
