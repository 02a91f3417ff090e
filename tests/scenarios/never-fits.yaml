# What no node could hold is refused at once, and the rest runs.
nodes:
  - {name: n1, gpus: 4xL4, cpu: 16, memory: 64Gi}
jobs:
  - {name: no-gpus, gpu: 8}
  - {name: no-model, gpu: H100}
  - {name: no-cpu, cpu: 32}
  - {name: no-memory, memory: 1Ti}
  - {name: no-slices, gpu: {mig: 1g.10gb}}
  - {name: fits, gpu: 4}
expect:
  - {name: no-*, state: refused}
  - {name: fits, state: running, start: 0s}
