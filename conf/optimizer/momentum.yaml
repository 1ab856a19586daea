_target_: zerodl.optimizers.momentum
lr: 0.01
momentum: 0.9
