_target_: zerodl.losses.cross_entropy
