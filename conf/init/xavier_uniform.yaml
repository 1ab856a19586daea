_target_: zerodl.initializers.xavier_uniform
