# @package _global_
# Run: python -m experiments.run experiment=optimizers
# After chapter 6 of Koki Saitoh's Deep Learning from Scratch.
question: Does SGD, momentum, AdaGrad or Adam learn MNIST best, each at its own best rate?
data: mnist
mode: minibatch
hidden: 100
metric: val_loss
depth: 4
batch_size: 128
epochs: 10  # The book stops after 2,000 steps, when all four are still improving.
keep: best
tune: [lr]
hydra:
  sweeper:
    params:
      optimizer: sgd,momentum,adagrad,adam
