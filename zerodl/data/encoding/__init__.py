"""From a sheet to the float32 rows that a network takes."""
