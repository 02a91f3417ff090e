# KAI 416: shares by memory are counted in bytes, not in rounded fractions.
nodes:
  - {name: n1, gpus: {model: L40S, memory: 46068Mi}}
jobs:
  - {name: share, count: 24, gpu: {memory: 2000Mi}}
expect:
  - {name: share-*, state: running, count: 23}
  - {name: share-24, state: waiting}
