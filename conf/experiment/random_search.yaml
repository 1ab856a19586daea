# @package _global_
# Run: python -m experiments.run experiment=random_search
# After chapter 6 of Koki Saitoh's Deep Learning from Scratch, with its ranges.
question: Which rate and weight decay does a random search find for 400 rows of MNIST?
data: mnist
mode: minibatch
hidden: 100
depth: 6
metric: val_accuracy
train_rows: 400
validation: 0.02
epochs: 50
trials: 100
hydra:
  sweeper:
    params:
      lr: tag(log,interval(1e-6,1e-2))
      weight_decay: tag(log,interval(1e-8,1e-4))
