# @package _global_
# Run: python -m experiments.run experiment=residual
question: Does a residual path rescue a deep network?
metric: val_loss
compare: [net]  # At each depth.
tune: [lr]  # So that a deep plain network cannot blame its rate.
trials: 8
seeds: 20
hidden: 16
mode: minibatch
batch_size: 32
epochs: 3
hydra:
  sweeper:
    params:
      net: mlp,residual
      depth: 2,30,100
