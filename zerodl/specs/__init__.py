"""What a run is: its keys, pieces and metrics, as frozen values. Nothing here imports NumPy."""
