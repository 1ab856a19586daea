# @package _global_
# Run: python -m experiments.run experiment=weight_scale
# After chapter 6 of Koki Saitoh's Deep Learning from Scratch.
question: Do weights of std 0.01, Xavier's or He's learn MNIST fastest?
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
      init: normal,xavier,he
      init.std: 0.01
