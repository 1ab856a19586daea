"""Training a grid: plan what is missing, run it in stacks, store each outcome, publish the folder."""
