# Heavy use long ago counts for less than light use just now.
settings: {half_life: 1h}
nodes:
  - {name: n1, gpus: 8xH100-80GB}
jobs:
  - {name: long-ago, tenant: a, gpu: 8, duration: 10h}
  - {name: just-now, tenant: b, at: 23h, gpu: 4, duration: 1h}
  - {name: next-b, tenant: b, at: 24h, gpu: 8, duration: 10m}
  - {name: next-a, tenant: a, at: 24h, gpu: 8, duration: 10m}
expect:
  - {name: next-a, start: 24h, runs: 1}
  - {name: next-b, start: 24h10m}
