"""Makes loops count from 0 in steps of 1."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.analysis.affine import nests
from lamina.analysis.affine.forms import Form
from lamina.analysis.affine.polyhedra import pruned
from lamina.dialects.upstream.affine import ForOp
from lamina.passes.loops import building
from lamina.passes.loops.building import Declined
from lamina.passes.loops.unroll import unroll_fully


@dataclass(frozen=True)
class NormalizePass(ModulePass):
    """Makes each `affine.for` count from 0 in steps of 1."""

    name = "affine-loop-normalize"

    promote_single_iter: bool = False
    """Replaces a loop of one round by its body."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for loop in [inner for inner in op.walk(region_first=True) if isinstance(inner, ForOp)]:
            with building.attempt(loop, "normalized"):
                if self.promote_single_iter and nests.trip_count(loop) == 1:
                    unroll_fully(loop)
                else:
                    normalize(loop)


def normalize(loop: ForOp) -> None:
    span, zero = pruned(nests.span(loop), loop), Form.number(0)
    if (span.lower, span.step) == ([zero], 1):
        return
    building.require_scalar(loop)
    if len(span.lower) > 1:
        raise Declined("it has several lower bounds")
    (start,), first = span.lower, loop.body.block.first_op
    assert first
    building.set_bounds(loop, [zero], [(end - start).ceildiv(span.step) for end in span.upper], 1)
    if span.counter.first_use:
        old = building.value_of(start + Form.leaf(span.counter) * span.step, first)
        span.counter.replace_uses_with_if(old, lambda use: use.operation is not old.owner)
