_target_: zerodl.initializers.xavier
