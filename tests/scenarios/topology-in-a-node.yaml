# Of the free GPUs of this DGX-1, only 1 and 5 are joined by two NVLinks.
nodes:
  - {name: dgx, gpus: 8xV100}
jobs:
  - {name: held, gpu: 4, running: [{node: dgx, gpus: [2, 3, 4, 6]}]}
  - {name: pair, gpu: 2}
expect:
  - {name: pair, gpus: [[1, 5]]}
