"""Passes over the dataflow graph."""
