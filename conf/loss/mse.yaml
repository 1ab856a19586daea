_target_: zerodl.losses.mse
