# @package _global_
# Run: python -m experiments.run experiment=modes
# Add timing=true for curves per second as well as per epoch.
question: Does online or mini-batch training learn the digits better, each at its own best rate?
metric: val_loss
batch_size: 32
tune: [lr]  # One rate for both would decide the answer: a mini-batch takes 32 times fewer steps.
epochs: 20
seeds: 30
hydra:
  sweeper:
    params:
      mode: online,minibatch
