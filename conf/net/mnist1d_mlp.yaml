_target_: zerodl.nets.mnist1d_mlp
