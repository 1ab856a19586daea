"""What a sweep measured: in memory, and in the two files of its folder that reports are drawn from."""
