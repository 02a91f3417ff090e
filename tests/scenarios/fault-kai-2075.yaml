# KAI 2075: a job whose start always fails backs off, and the one behind it runs.
until: 30m
nodes:
  - {name: n1, gpus: 1xL4}
jobs:
  - {name: broken, gpu: 1, fails: always, retries: 3}
  - {name: sound, gpu: 1, duration: 10m}
expect:
  - {name: sound, state: succeeded, start: 0s, runs: 1}
  - {name: broken, state: failed, runs: 4}
