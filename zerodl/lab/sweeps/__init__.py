"""Answering a grid's question: search, judge, add seeds, choose a model. These only make specs for the executor."""
