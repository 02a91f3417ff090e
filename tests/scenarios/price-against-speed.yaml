# The best value here is neither the cheapest model nor the fastest.
settings:
  gpu_models:
    L4: {price: 1, speed: 1}
    A100: {price: 2, speed: 6}
    H100: {price: 10, speed: 10}
nodes:
  - {name: cheap, gpus: 1xL4}
  - {name: fast, gpus: 1xH100-80GB}
  - {name: value, gpus: 1xA100-80GB}
jobs:
  - {name: any, gpu: 1}
  - {name: large, at: 1m, gpu: {min_memory: 40Gi}}
expect:
  - {name: any, nodes: value}
  - {name: large, nodes: fast}
