# @package _global_
# Run: python -m experiments.run experiment=optimizers
# After chapter 6 of Koki Saitoh's Deep Learning from Scratch.
question: Does SGD, momentum, AdaGrad or Adam learn MNIST fastest?
data: mnist
mode: minibatch
hidden: 100
metric: val_loss
depth: 4
batch_size: 128
steps: 2000
hydra:
  sweeper:
    params:
      optimizer: sgd,momentum,adagrad,adam
