nodes:
  - {name: n1, gpus: 4xA100-80GB}
  - {name: n2, gpus: 4xA100-80GB, data: [weights]}
  - {name: n3, gpus: 4xA100-80GB, data: [corpus]}
jobs:
  - {name: serve, gpu: 1, volumes: {/models: weights}}
  - {name: train, at: 1m, gpu: 1, volumes: {/data: corpus}}
expect:
  - {name: serve, nodes: n2}
  - {name: train, nodes: n3}
