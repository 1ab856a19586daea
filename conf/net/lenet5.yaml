_target_: zerodl.nets.lenet5
