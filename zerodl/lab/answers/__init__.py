"""From results to a structured answer: scores, comparisons, verdicts and findings. Words are made from it last."""
