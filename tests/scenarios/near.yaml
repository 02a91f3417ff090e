# It is a wish: the last job's neighbour has no room beside it.
nodes:
  - {name: n1, gpus: 2xL4, labels: {region: west}}
  - {name: n2, gpus: 2xL4, labels: {region: west}}
  - {name: n3, gpus: 2xL4, labels: {region: east}}
jobs:
  - {name: database, running: [{node: n2}]}
  - {name: beside, gpu: 2, near: database}
  - {name: eastern, at: 1m, gpu: 1, near: region=east}
  - {name: too-late, at: 2m, gpu: 2, near: database}
expect:
  - {name: beside, nodes: n2}
  - {name: eastern, nodes: n3}
  - {name: too-late, start: 2m, nodes: n1}
