_target_: zerodl.optimizers.sgd
lr: 0.01
