# @package _global_
# Run: python -m experiments.run experiment=activations
# After chapter 6 of Koki Saitoh's Deep Learning from Scratch.
question: How do activations spread through five layers at the start?
data: mnist
mode: minibatch
hidden: 100
metric: val_loss
compare: [init, init.std]  # For each activation.
depth: 5
epochs: 1
hydra:
  sweeper:
    params:
      init: normal,xavier,he
      init.std: 1,0.01
      activation: sigmoid,tanh,relu
