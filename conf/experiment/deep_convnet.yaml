# @package _global_
# Run: python -m experiments.run experiment=deep_convnet
# The set-up of chapter 8 of Saitoh's "Deep Learning from Scratch".
defaults:
  - override /net: deep_convnet
  - override /optimizer: adam
  - _self_
question: How well do six convolutions learn MNIST?
data: mnist
validation: 0
mode: minibatch
epochs: 20
metric: test_accuracy
seeds: 3
