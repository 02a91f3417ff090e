nodes:
  - {name: fast, gpus: 8xH100-80GB}
  - {name: slow, gpus: 4xL4}
jobs:
  - {name: first, gpu: "H100:4", duration: 1h}
  - {name: gang, at: 1m, workers: 2, gpu: "H100:4"}
  - {name: behind, at: 2m, gpu: 4, preemptible: false}
expect:
  - {name: behind, start: 2m, nodes: slow}
  - {name: gang, start: 1h}
