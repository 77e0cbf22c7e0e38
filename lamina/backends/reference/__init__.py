"""The plain NumPy evaluator of the `image` level."""
