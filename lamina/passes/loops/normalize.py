"""Makes loops count from 0 in steps of 1."""

from dataclasses import dataclass, replace
from itertools import islice

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.ir.affine import AffineMap
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from lamina.analysis.affine import nests
from lamina.analysis.affine.forms import Form, Reader, map_of
from lamina.analysis.affine.nests import Span
from lamina.analysis.affine.polyhedra import pruned
from lamina.dialects.upstream.affine import ForOp, ParallelOp
from lamina.passes.loops import building
from lamina.passes.loops.building import Declined
from lamina.passes.loops.unroll import unroll_fully

_ZERO = Form.number(0)


@dataclass(frozen=True)
class NormalizePass(ModulePass):
    """Makes each `affine.for` and `affine.parallel` count from 0 in steps of 1."""

    name = "affine-loop-normalize"

    promote_single_iter: bool = False
    """Replaces an `affine.for` of one round by its body."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for loop in [inner for inner in op.walk(region_first=True) if isinstance(inner, ForOp | ParallelOp)]:
            with building.attempt(loop, "normalized"):
                if self.promote_single_iter and isinstance(loop, ForOp) and nests.trip_count(loop) == 1:
                    unroll_fully(loop)
                else:
                    normalize(loop)


def normalize(loop: ForOp | ParallelOp) -> None:
    spans = [pruned(span, loop) for span in nests.spans(loop, Reader())]
    if all((span.lower, span.step) == ([_ZERO], 1) for span in spans):
        return
    if isinstance(loop, ForOp):
        building.require_scalar(loop)
        building.require_room(loop, 1)
    if any(len(span.lower) > 1 for span in spans):
        raise Declined("it has several lower bounds")
    counts = [[(end - span.lower[0]).ceildiv(span.step) for end in span.upper] for span in spans]
    for span in reversed(spans):
        _recover(span, loop.body.block)
    if isinstance(loop, ForOp):
        building.set_bounds(loop, [_ZERO], counts[0], 1)
    else:
        _count_from_zero(loop, counts)


def _recover(span: Span, body: Block) -> None:
    """Gives the users of a counter its old value."""
    if span.counter.first_use and body.first_op:
        old = building.value_of(span.lower[0] + Form.leaf(span.counter) * span.step, body.first_op)
        span.counter.replace_uses_with_if(old, lambda use: use.operation is not old.owner)


def _count_from_zero(loop: ParallelOp, counts: list[list[Form]]) -> None:
    joint, operands = map_of(form for forms in counts for form in forms)
    results = iter(joint.data.results)
    uppers = [replace(joint.data, results=tuple(islice(results, len(forms)))) for forms in counts]
    lowers, steps = [AffineMap.constant_map(0)] * len(counts), [1] * len(counts)
    new = ParallelOp.of(lowers, [], uppers, operands, steps, loop.detach_region(0), loop.reductions, loop.result_types)
    new.attributes, new.location = loop.attributes, loop.location
    Rewriter.replace_op(loop, new)
