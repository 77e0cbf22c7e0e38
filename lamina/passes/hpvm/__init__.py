"""Passes that make a pipeline's calls a dataflow graph, and dissolve that again."""
