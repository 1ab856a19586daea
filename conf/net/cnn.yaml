_target_: zerodl.nets.cnn
channels: [8, 16]  # A convolution for each.
kernel: 3
stride: 1
padding: 1
pool: max  # Or mean, or none.
