# HAMi 1491: freed GPUs are the ones that are given out again.
nodes:
  - {name: n1, gpus: 8xA100-80GB}
jobs:
  - {name: stays-1, gpu: 2, running: [{node: n1, gpus: [0, 1]}]}
  - {name: ends, gpu: 2, duration: 5m, running: [{node: n1, gpus: [2, 3]}]}
  - {name: stays-2, gpu: 2, running: [{node: n1, gpus: [4, 5]}]}
  - {name: stays-3, gpu: 2, running: [{node: n1, gpus: [6, 7]}]}
  - {name: replacement, at: 5m, gpu: 2}
expect:
  - {name: replacement, start: 5m, gpus: [[2, 3]]}
