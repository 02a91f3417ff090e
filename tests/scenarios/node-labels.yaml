nodes:
  - {name: n1, gpus: 2xL4, labels: {region: west, disk: fast}}
  - {name: n2, gpus: 2xL4, labels: {region: east}}
  - {name: n3, gpus: 1xL4, labels: {region: east, disk: fast}}
  - {name: n4, gpus: 1xL4, rdma: true}
jobs:
  - {name: labelled, count: 2, gpu: 1, node_labels: {region: east, disk: fast}}
  - {name: wired, gpu: 1, rdma: true}
expect:
  - {name: labelled-1, nodes: n3}
  - {name: labelled-2, state: waiting}
  - {name: wired, nodes: n4}
