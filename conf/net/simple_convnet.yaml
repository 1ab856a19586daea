_target_: zerodl.nets.simple_convnet
