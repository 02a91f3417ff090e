# 4g starts only at 0, so the first slice must leave that free. Then nothing is left.
nodes:
  - {name: n1, gpus: 1xA100-80GB}
jobs:
  - {name: three, gpu: {memory: 30Gi, mig: auto}}
  - {name: four, at: 1m, gpu: {mig: 4g.40gb}}
  - {name: one, at: 2m, gpu: {mig: 1g.10gb}}
expect:
  - {name: three, state: running, runs: 1, slice: 3g.40gb, slice_start: 4}
  - {name: four, state: running, start: 1m, slice_start: 0}
  - {name: one, state: waiting}
