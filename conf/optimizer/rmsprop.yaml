_target_: zerodl.optimizers.rmsprop
lr: 0.001
alpha: 0.99
eps: 1.0e-8
