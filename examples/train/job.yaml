# stoker submit examples/train/job.yaml --wait
# stoker logs train
kind: Job
name: train
source: .
image: {steps: [{pip_install: [torch, numpy]}]}
command: [torchrun, train.py]
workers: 2
gpu: 1
cpu: 1
volumes: {/checkpoints: checkpoints}
