_target_: zerodl.initializers.he_uniform
