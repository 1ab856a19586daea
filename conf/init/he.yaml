_target_: zerodl.initializers.he
