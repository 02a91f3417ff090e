# The gang waits for one rack, though two racks together have room.
nodes:
  - {name: a, count: 2, gpus: 8xH100-80GB, labels: {rack: a}}
  - {name: b, gpus: 8xH100-80GB, labels: {rack: b}}
jobs:
  - {name: held, gpu: 8, duration: 10m, preemptible: false, running: [{node: a-1, gpus: [0, 1, 2, 3, 4, 5, 6, 7]}]}
  - {name: gang, workers: 2, gpu: 8, topology: {require: rack}}
expect:
  - {name: gang, state: running, start: 10m, nodes: a-*}
