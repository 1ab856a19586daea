_target_: zerodl.initializers.pytorch
