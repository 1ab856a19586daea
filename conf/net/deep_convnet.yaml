_target_: zerodl.nets.deep_convnet
dropout: 0.5
