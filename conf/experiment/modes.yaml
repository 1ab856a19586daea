# @package _global_
# Run: python -m experiments.run experiment=modes
# Add timing=true for curves per second as well as per epoch.
question: Does online or mini-batch training learn the digits faster?
metric: val_loss
batch_size: 32
seeds: 30
hydra:
  sweeper:
    params:
      mode: online,minibatch
