# @package _global_
# Run: python -m experiments.run experiment=initializers
# The set-up of tky823's article.
question: Which initial weights let a small ReLU network learn the digits best?
metric: val_loss
seeds: 30
hydra:
  sweeper:
    params:
      init: zero,normal,xavier,he
