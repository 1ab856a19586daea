"""The two articles: their published numbers, and sections that set ours beside them."""
