# HAMi 812: a job that is submitted while the only node is down runs when it returns.
nodes:
  - {name: n1, gpus: 1xT4, down: {from: 1m, to: 10m}}
jobs:
  - {name: patient, at: 5m, gpu: 1, duration: 1m}
expect:
  - {name: patient, state: succeeded, start: 10m}
