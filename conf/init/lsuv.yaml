_target_: zerodl.initializers.lsuv
