nodes:
  - {name: n1, gpus: 2xL4}
  - {name: n2, gpus: 1xL4, pool: batch}
jobs:
  - {name: pooled, count: 2, gpu: 1, pool: batch}
  - {name: nowhere, gpu: 1, pool: missing}
expect:
  - {name: pooled-1, nodes: n2}
  - {name: pooled-2, state: waiting}
  - {name: nowhere, state: refused, reason: missing}
