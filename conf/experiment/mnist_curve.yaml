# @package _global_
# Run: python -m experiments.run experiment=mnist_curve
# The set-up of masatoi's article.
defaults:
  - override /init: normal
  - _self_
question: How do training and test accuracy on MNIST grow over 100,000 steps?
data: mnist
validation: 0
mode: minibatch
sampling: window
lr: 0.1
init:
  std: 0.01
hidden: 256
steps: 100000  # An epoch is 600 steps.
eval_train: true
metric: test_accuracy
seeds: 3
