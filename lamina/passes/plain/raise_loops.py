"""Lets the optimizer see the loops that are written with `scf`."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass


class PlainRaisePass(ModulePass):
    """Turns `scf.for`, and the `memref.load` and `memref.store` in loops, into `affine` ops where those can say it.

    It sees through sums and products of indices, and through a `min` or `max` that is a bound. A step must be constant.
    """

    name = "plain-raise"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        from lamina.passes.plain.raising import raise_to_affine  # which imports isl

        raise_to_affine(op)
