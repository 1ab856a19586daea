# @package _global_
# Run: python -m experiments.run experiment=double_descent
# The set-up of Greydanus and Kobak's notebook.
defaults:
  - override /init: pytorch
  - override /optimizer: momentum
  - _self_
question: Does the test error fall, rise and fall again as a network widens?
data: mnist1d_16k
validation: 0
mode: minibatch
sampling: shuffle
lr: 0.01
depth: 2
epochs: 500
metric: test_accuracy
compare: [hidden]  # With label noise, and without.
seeds: 5
hydra:
  sweeper:
    params:
      hidden: 2,3,4,5,7,9,12,16,21,27,36,47,61,80,104,135,177,230,300
      label_noise: 0,0.15
