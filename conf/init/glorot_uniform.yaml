_target_: zerodl.initializers.glorot_uniform
