_target_: zerodl.initializers.orthogonal
gain: 1.0
