# @package _global_
# Run: python -m experiments.run experiment=deep_relu
question: Does He reach a lower validation loss than Xavier as a ReLU network gets deeper?
metric: val_loss
compare: [init]  # At each depth.
mode: minibatch
hidden: 256
train_rows: 2000
epochs: 5
hydra:
  sweeper:
    params:
      init: xavier,he
      depth: 2,5,10,20,30
