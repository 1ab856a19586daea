"""Published studies, given as data: their experiments are run, and their numbers and claims set beside ours."""
