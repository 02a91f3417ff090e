# Each half of a DGX-1 is fully joined by NVLink.
nodes:
  - {name: dgx, gpus: 8xV100}
jobs:
  - {name: held, gpu: 1, running: [{node: dgx, gpus: [1]}]}
  - {name: quad, gpu: 4}
expect:
  - {name: quad, gpus: [[4, 5, 6, 7]]}
