defaults:
  - _self_
  - init: he
  - optimizer: sgd
  - experiment: null

# Data
data: digits           # digits, mnist, fashion_mnist, or the path of a file or IDX folder
test_data: null        # A file of test rows; without one, test_share is held out
label: null            # The label column's name, or its position from 0
ignore: []             # Columns to leave out
group: null            # A column whose rows stay together in every split
time: null             # A column whose latest rows are the ones held out
categorical: []        # Columns to read as categories
encoding: null         # A text file's encoding, if it is not UTF-8; null guesses
test_share: 0.2        # Share of rows held out for testing, where the data has no test rows
validation: 0.1        # Share of training rows held out, where the data has no validation set; 0 for none
train_rows: null       # Train on this many rows only

# Network
hidden: [16, 16]       # 50,256 sweeps widths; [16,16],[32] sweeps shapes; [] is a linear model
depth: null            # Repeat a single width this many times
activation: relu       # relu, leaky_relu, sigmoid, tanh, or your own
bias: true
batch_norm: false
dropout: 0.0           # Share of hidden units dropped in training

# Training
mode: online           # online or minibatch
batch_size: 100        # For minibatch
sampling: replacement  # replacement, shuffle or window
lr: null               # null is the optimizer's customary rate: 0.01, or 0.001 for adam and rmsprop
weight_decay: 0.0
epochs: 10
steps: null            # Replaces epochs
eval_train: false      # Also measure accuracy on the whole training set after each epoch

# Backend
device: cpu            # cpu or gpu
compile: true          # false is plain NumPy or CuPy
tf32: false            # Let the compiled GPU path round the factors of large products
engine: zerodl         # textbook is a float64 NumPy baseline, for benchmarks

# The whole sweep
seeds: 10              # Runs per configuration
seed: 0                # The first seed
metric: val_loss       # What ranks configurations, at the last epoch
timing: false          # One run at a time after a warm-up, for times that can be compared
workers: null          # null is all usable cores
cluster: null          # A Dask scheduler, such as tcp://HOST:8786
skip_missing: false    # List a missing GPU's runs as skipped, instead of stopping
rerun: false           # Train again what is already stored
dry_run: false         # Show the grid and train nothing
save_model: best       # best or all
out: results
name: null             # null is the experiment's name, or one made from the overrides
question: null         # The report's heading
