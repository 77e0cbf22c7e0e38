"""Bounds the time that one function takes to compile, by counts that are the same on every machine."""

from collections.abc import Generator
from contextlib import contextmanager

import islpy as isl

from lamina.analysis.affine.relations import budget
from lamina.passes.loops.automatic.statements import UnsupportedError

# In new ops, each of which takes the later passes and LLVM about a millisecond.
_ALLOWANCE = 8_000
_PAIR_COST = 2
_ABANDONED_COST = 2_000
_MAX_ISL_OPERATIONS = 5_000_000  # for one run of loops


class Effort:
    def __init__(self) -> None:
        self._left = _ALLOWANCE

    @property
    def remains(self) -> bool:
        return self._left >= 0

    def spend(self, ops: int = 1) -> None:
        self._left -= ops
        if not self.remains:
            raise UnsupportedError("the function would take too long to compile")

    def spend_on_pairs(self, statements: int) -> None:
        self.spend(_PAIR_COST * statements**2)

    @contextmanager
    def attempt(self) -> Generator[None]:
        self.spend()
        try:
            with budget(_MAX_ISL_OPERATIONS):
                yield
        except isl.Error:
            self._left -= _ABANDONED_COST
            raise UnsupportedError("its analysis would take too long") from None
