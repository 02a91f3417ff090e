# The first gang gets the smallest rack that holds it. The second fits in none, and starts anyway.
nodes:
  - {name: a, count: 3, gpus: 8xH100-80GB, labels: {rack: a}}
  - {name: b, count: 2, gpus: 8xH100-80GB, labels: {rack: b}}
  - {name: c, gpus: 8xH100-80GB, labels: {rack: c}}
jobs:
  - {name: pair, workers: 2, gpu: 8, topology: {prefer: rack}}
  - {name: four, at: 1m, workers: 4, gpu: 8, topology: {prefer: rack}}
expect:
  - {name: pair, nodes: b-*}
  - {name: four, state: running, start: 1m}
