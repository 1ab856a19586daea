_target_: zerodl.initializers.glorot
