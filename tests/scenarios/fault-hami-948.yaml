# HAMi 948: a slice is cut beside a busy one.
nodes:
  - {name: n1, gpus: 1xA100-40GB}
jobs:
  - {name: small, gpu: {mig: 1g.5gb}}
  - {name: large, at: 5m, gpu: {mig: 3g.20gb}}
expect:
  - {name: small, state: running, runs: 1}
  - {name: large, state: running, start: 5m, slice: 3g.20gb}
