"""The rules of `canonicalize`, a file to a dialect. None adds to the work that the program does."""

from lamina.passes.cleanup.editor import RULES
from lamina.passes.cleanup.rules import affine, arith, cf, image, memref, scf, vector

__all__ = ["RULES", "affine", "arith", "cf", "image", "memref", "scf", "vector"]
