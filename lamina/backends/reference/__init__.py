"""The `reference` target: a slow NumPy evaluator that says what a program means.

An expression is evaluated at many points at once, its lanes. Beside every value goes a fault, which is raised only
where the value is needed.
"""

from lamina.backends.reference.functions import evaluate

__all__ = ["evaluate"]
