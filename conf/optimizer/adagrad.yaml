_target_: zerodl.optimizers.adagrad
lr: 0.01
eps: 1.0e-10
