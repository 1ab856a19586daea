"""Training: a recipe is recorded once, and a stack of runs replays it epoch by epoch."""
