"""The saved model on rows that it has not seen: its predictions, its scores, and the columns that it relies on."""
