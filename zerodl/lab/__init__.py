"""Experiments on the engine: question -> specs -> execute -> results -> answer -> page."""
