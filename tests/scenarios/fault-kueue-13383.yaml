# Kueue 13383: a gang with a smaller leader is placed if it fits in any way.
nodes:
  - {name: two, gpus: 2xA100-80GB}
  - {name: four, gpus: 4xA100-80GB}
  - {name: three, gpus: 3xA100-80GB}
jobs:
  - {name: gang, workers: 5, gpu: 2, leader: {gpu: 1}}
expect:
  - {name: gang, state: running, start: 0s, leader_node: three}
