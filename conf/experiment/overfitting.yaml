# @package _global_
# Run: python -m experiments.run experiment=overfitting
# After chapter 6 of Koki Saitoh's Deep Learning from Scratch.
question: Do weight decay and dropout curb overfitting on 300 rows, each at its own best rate?
data: mnist
mode: minibatch
hidden: 100
metric: val_accuracy  # By the loss, tuning would pick a rate too low to fit the rows at all.
depth: 6
train_rows: 300
batch_size: 20  # Enough steps to fit the training rows, which overfitting needs.
epochs: 100
trials: 8
validation: 0.05
eval_train: true
hydra:
  sweeper:
    params:
      weight_decay: 0,0.01,0.1
      dropout: 0,0.2
      lr: tag(log,interval(0.002,0.2))
