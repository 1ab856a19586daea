"""Refusing what cannot work, with a message that names the cause. Nothing here imports NumPy."""
