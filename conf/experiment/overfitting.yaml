# @package _global_
# Run: python -m experiments.run experiment=overfitting
# After chapter 6 of Koki Saitoh's Deep Learning from Scratch.
question: Do weight decay and dropout curb overfitting on 300 rows?
data: mnist
mode: minibatch
hidden: 100
metric: val_loss
depth: 6
train_rows: 300
epochs: 200
validation: 0.05
eval_train: true
seeds: 5
hydra:
  sweeper:
    params:
      weight_decay: 0,0.1
      dropout: 0,0.2
