# @package _global_
# Run: python -m experiments.run experiment=mnist1d
# The set-up of Greydanus and Kobak's table.
defaults:
  - override /init: pytorch
  - override /optimizer: adam
  - _self_
question: Which network learns MNIST-1D best, and does that depend on the order of its positions?
validation: 0
mode: minibatch
sampling: fixed
lr: 0.01
steps: 6000
metric: test_accuracy
hydra:
  sweeper:
    params:
      data: mnist1d,mnist1d_shuffled
      net: linear,mnist1d_mlp,mnist1d_cnn
