_target_: zerodl.initializers.normal
std: 1.0
