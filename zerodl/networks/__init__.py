"""Layers put together: a network's description, its use on arrays, its file and its diagnostics."""
