# @package _global_
# Run: python -m experiments.run experiment=simple_convnet
# The set-up of chapter 7 of Saitoh's "Deep Learning from Scratch".
defaults:
  - override /net: simple_convnet
  - override /init: normal
  - override /optimizer: adam
  - _self_
question: How well does one convolution learn MNIST?
data: mnist
validation: 0
mode: minibatch
init:
  std: 0.01
epochs: 20
eval_train: true
metric: test_accuracy
seeds: 3
