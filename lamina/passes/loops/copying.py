"""Makes one round of a loop do the work of several, in copies of its body that may share inner loops."""

from collections.abc import Collection, Sequence

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from lamina.analysis.affine import nests
from lamina.analysis.affine.forms import Form
from lamina.dialects import facts
from lamina.dialects.upstream.affine import ForOp
from lamina.passes.loops import building
from lamina.passes.loops.building import Declined, mapped
from lamina.passes.surgery import end_of

MAX_OPS = 100_000  # in all the copies of one loop's body

_Copy = dict[SSAValue, SSAValue]


def require_copyable(loop: ForOp, copies: int) -> None:
    if facts.VECTORIZE in loop.attributes:
        raise Declined(f"it is marked `{facts.VECTORIZE}`")
    if copies * sum(1 for _ in loop.body.walk()) > MAX_OPS:
        raise Declined(f"{copies} copies of its body would have more than {MAX_OPS} operations")
    building.require_room(loop, copies)


def stretches(loop: ForOp, shared: Collection[ForOp]) -> list[ForOp | list[Operation]]:
    """The body as its shared loops, and the runs of ops between them."""
    found: list[ForOp | list[Operation]] = []
    for op in nests.body_ops(loop):
        if isinstance(op, ForOp) and op in shared:
            found.append(op)
        elif found and isinstance(run := found[-1], list):
            run.append(op)
        else:
            found.append([op])
    return found


def replicate(loop: ForOp, factor: int, shared: Collection[ForOp] = ()) -> None:
    """The loop's rounds must come in whole groups, and each carried value be ready before the next copy needs it."""
    block, originals = loop.body.block, nests.body_ops(loop)
    end, counter = end_of(block), nests.counter(loop)
    copies: list[_Copy] = [{} for _ in range(factor)]

    def prepare(number: int) -> None:
        """Gives a copy its counter, and what the copy before it yields as far as that has been made."""
        if number:
            if counter not in copies[number] and counter.first_use:
                copies[number][counter] = building.value_of(Form.leaf(counter) + number * nests.step(loop), end)
            copies[number].update(zip(block.args[1:], mapped(end.operands, copies[number - 1]), strict=True))

    for stretch in stretches(loop, shared):
        for number, copy in enumerate(copies):
            prepare(number)
            if isinstance(stretch, list):
                _copy_ops(stretch, copy, block)
        if isinstance(stretch, ForOp):
            _share_loop(stretch, copies, block, shared)
    for number in range(factor):
        prepare(number)
    end.operands = mapped(end.operands, copies[-1])
    for op in reversed(originals):
        Rewriter.erase_op(op)
    building.set_bounds(loop, nests.lower(loop), nests.upper(loop), factor * nests.step(loop))
    building.erase_unused_indices(loop)


def _copy_ops(run: Sequence[Operation], copy: _Copy, block: Block) -> None:
    for op in run:
        building.append(op.clone(copy), block)


def _share_loop(inner: ForOp, copies: Sequence[_Copy], block: Block, shared: Collection[ForOp]) -> None:
    """One loop for all copies, which carries the values of each."""
    lower, upper = (
        [bound.substitute({value: Form.leaf(copies[0].get(value, value)) for value in bound.values}) for bound in side]
        for side in (nests.lower(inner), nests.upper(inner))
    )
    inits = [init for copy in copies for init in mapped(inner.inits, copy)]
    joint = building.new_loop(lower, upper, nests.step(inner), inner, inits)
    building.append(joint, block)
    joint.attributes = dict(inner.attributes)
    old, new, count = inner.body.block, joint.body.block, len(inner.inits)
    for number, copy in enumerate(copies):
        own = slice(number * count, (number + 1) * count)
        for before, after in zip(
            (*old.args, *inner.results), (new.args[0], *new.args[1:][own], *joint.results[own]), strict=True
        ):
            copy[before] = after
        for before, after in zip(old.args, mapped(old.args, copy), strict=True):
            after.name_hint = before.name_hint
    for stretch in stretches(inner, shared):
        if isinstance(stretch, ForOp):
            _share_loop(stretch, copies, new, shared)
        else:
            for copy in copies:
                _copy_ops(stretch, copy, new)
    yielded = end_of(old).operands
    end_of(new).operands = [value for copy in copies for value in mapped(yielded, copy)]
