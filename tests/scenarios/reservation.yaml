# Work that could delay the gang does not pass it.
nodes:
  - {name: n1, gpus: 8xH100-80GB}
jobs:
  - {name: first, gpu: 4, duration: 1h, time_limit: 1h}
  - {name: gang, at: 1m, workers: 2, gpu: 4, duration: 10m}
  - {name: behind, at: 2m, gpu: 4, duration: 2h, time_limit: 2h, preemptible: false}
expect:
  - {name: gang, start: 1h}
  - {name: behind, start: 70m, runs: 1}
