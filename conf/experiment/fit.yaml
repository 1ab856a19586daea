# @package _global_
# Run: zerodl fit FILE
# After RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024), made smaller and averaged over folds. See docs/fit.md.
question: How well can this table be predicted, and does a simpler model do as well?
adapt: zerodl.lab.table_recipe.keys_for  # What depends on the task, and on the table's size.
test_share: 0
keep: lowest_loss
eval_balanced: false
save_model: average
baselines: true
mode: minibatch
sampling: shuffle
scale_rate: 2
bias_rate: 0.1
hydra:
  sweeper:
    params:
      net: table
      init: normal
      optimizer: adam
      optimizer.beta2: 0.95
      schedule: cycles
