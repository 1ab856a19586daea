# @package _global_
# Run: python -m experiments.run experiment=backends
# The set-up of masatoi's article.
defaults:
  - override /init: normal
  - _self_
question: Which backend takes 10,000 steps on MNIST fastest, at each width?
data: mnist
validation: 0
mode: minibatch
sampling: window
lr: 0.1
init:
  std: 0.01
steps: 10000
timing: true
skip_missing: true
metric: train_seconds
compare: [engine, device, compile]  # At each width.
seeds: 3
hydra:
  sweeper:
    params:
      hidden: 50,256,512
      engine: textbook,zerodl
      device: cpu,gpu
      compile: false,true
