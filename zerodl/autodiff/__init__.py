"""From a forward pass in NumPy's style to calls of the primitives, for both passes.

`matrix` traces the user's code into a formula whose steps are elementwise or one of `structure`'s. `backward` derives
more such steps, and `program` groups them into maps and products.
"""
