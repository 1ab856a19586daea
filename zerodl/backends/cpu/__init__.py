"""The compiled CPU backend: Numba kernels on vectors of 16 floats.

A lone run has 16 columns in a vector; small runs train 16 side by side, one to a lane. The two agree
to the bit, because both sum every product in index order and compute formulas with the same steps.
"""
