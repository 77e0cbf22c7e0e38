"""Lamina: a multi-level compiler for image pipelines."""
