_target_: zerodl.nets.mlp
hidden: []
