_target_: zerodl.initializers.zero
