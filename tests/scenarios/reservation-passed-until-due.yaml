# Preemptible work uses the reserved GPUs, and is evicted when the gang can start.
nodes:
  - {name: n1, gpus: 8xH100-80GB}
jobs:
  - {name: first, gpu: 4, duration: 1h}
  - {name: gang, at: 1m, workers: 2, gpu: 4, duration: 10m}
  - {name: behind, at: 2m, gpu: 4}
expect:
  - {name: gang, start: 1h}
  - {name: behind, evictions: 1, runs: 2, start: 70m}
