_target_: zerodl.losses.huber
delta: 1.0
