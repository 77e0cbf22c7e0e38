"""Transformations of `affine` loop nests, each as plain functions and as a pass under upstream MLIR's name."""
