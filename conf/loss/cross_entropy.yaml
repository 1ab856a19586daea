_target_: zerodl.networks.losses.CrossEntropy
