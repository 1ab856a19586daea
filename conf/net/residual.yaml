_target_: zerodl.nets.residual
