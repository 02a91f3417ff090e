# Shares fill one GPU before they break another, and a whole GPU is never shared.
nodes:
  - {name: n1, gpus: 2xA100-80GB}
jobs:
  - {name: share, count: 4, gpu: {memory: 20Gi}}
  - {name: whole, at: 1m, gpu: 1}
  - {name: late, at: 2m, gpu: {memory: 1Gi}}
expect:
  - {name: share-*, state: running, runs: 1}
  - {name: whole, state: running, start: 1m}
  - {name: late, state: waiting}
