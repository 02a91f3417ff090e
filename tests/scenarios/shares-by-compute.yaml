# Compute runs out here before memory does. A share that names no compute needs none.
nodes:
  - {name: n1, gpus: 1xA100-80GB}
jobs:
  - {name: busy, count: 3, gpu: {memory: 4Gi, compute: 40%}}
  - {name: light, gpu: {memory: 4Gi}}
expect:
  - {name: busy-*, state: running, count: 2}
  - {name: light, state: running}
