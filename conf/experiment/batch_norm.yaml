# @package _global_
# Run: python -m experiments.run experiment=batch_norm
# After chapter 6 of Koki Saitoh's Deep Learning from Scratch.
question: Does batch norm remove the sensitivity to the scale of the weights?
data: mnist
mode: minibatch
hidden: 100
metric: val_accuracy
compare: [batch_norm]  # At each scale.
depth: 5
train_rows: 1000
epochs: 20
hydra:
  sweeper:
    params:
      batch_norm: false,true
      init: normal
      init.std: 1,0.54,0.29,0.16,0.086,0.046,0.025,0.014,0.0074,0.004,0.0022,0.0012,0.00063,0.00034,0.00018,0.0001
