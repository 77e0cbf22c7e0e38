"""Makes and changes `affine` ops from forms, and declines what cannot be done."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager

from xdsl.dialects.builtin import AffineSetAttr, IntegerAttr, UnknownLoc
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineSet
from xdsl.rewriter import InsertPoint, Rewriter

from lamina.analysis.affine import nests
from lamina.analysis.affine.dependences import Dependence
from lamina.analysis.affine.forms import Form, Reader, map_of
from lamina.analysis.affine.nests import Span
from lamina.analysis.affine.polyhedra import pruned
from lamina.dialects import facts
from lamina.dialects.upstream.affine import AccessOp, ApplyOp, ForOp, IfOp, MapOp, YieldOp
from lamina.dialects.upstream.affine_expressions import constraint
from lamina.dialects.upstream.defining import SEGMENT_SIZES, element_of, kind_of, segment_sizes
from lamina.passes import ops
from lamina.passes.remarks import remark
from lamina.passes.surgery import end_of

_MAX_REACH = 1 << 62


class Declined(Exception):
    """Why a transformation was not made. The IR is as it was."""


@contextmanager
def attempt(loop: Operation, outcome: str) -> Generator[None]:
    """Turns a refusal into a remark at the loop, such as `not tiled: ...`."""
    try:
        yield
    except Declined as reason:
        remark(loop, f"not {outcome}: {reason}")


def require_none(obstacle: Dependence | None) -> None:
    if obstacle:
        raise Declined(str(obstacle))


def require_scalar(*loops: ForOp) -> None:
    """The mark promises whole vectors from the loop's own bounds, and the vectorizer takes few ops inside it."""
    if any(facts.VECTORIZE in op.attributes for loop in loops for op in (loop, *nests.loops_around(loop))):
        raise Declined(f"it is part of a loop marked `{facts.VECTORIZE}`")


def require_room(loop: ForOp, rounds: int) -> None:
    """Bounds that are so many rounds past the loop's own must not wrap."""
    reach = max(abs(bound.offset) for bound in (*nests.lower(loop), *nests.upper(loop))) + rounds * nests.step(loop)
    if reach >= _MAX_REACH:
        raise Declined("its bounds or its step are so large that an `index` might overflow")


def is_scalar(type: Attribute, *kinds: str) -> bool:
    """Whether it is one number, of one of the kinds that `kind_of` gives."""
    return element_of(type) is type and kind_of(type) in kinds


def located(op: Operation, like: Operation) -> Operation:
    """A terminator that the text left out has no location, and gives its parent's."""
    holder = like.parent_op()
    op.location = holder.location if holder and isinstance(like.location, UnknownLoc) else like.location
    return op


def _new_body(types: Sequence[Attribute], like: Operation) -> Block:
    return Block([located(YieldOp(), like)], arg_types=types)


def new_loop(
    lower: Sequence[Form], upper: Sequence[Form], step: int, like: Operation, inits: Sequence[SSAValue] = ()
) -> ForOp:
    """A loop with the location of `like`, whose body yields what it is given."""
    types = [init.type for init in inits]
    body = _new_body([ops.INDEX, *types], like)
    end_of(body).operands = body.args[1:]
    loop = ForOp.create(operands=inits, result_types=types, regions=[Region(body)], location=like.location)
    set_bounds(loop, lower, upper, step)
    return loop


def set_bounds(loop: ForOp, lower: Iterable[Form], upper: Iterable[Form], step: int | None = None) -> None:
    (lower_map, starts), (upper_map, ends) = map_of(lower), map_of(upper)
    inits = loop.operands[len(loop.operands) - len(loop.results) :]
    loop.operands = [*starts, *ends, *inits]
    loop.lower_map, loop.upper_map = lower_map, upper_map
    loop.properties[SEGMENT_SIZES] = segment_sizes(len(starts), len(ends), len(inits))
    if step is not None:
        loop.step = IntegerAttr(step, ops.INDEX)


def set_span(loop: ForOp, span: Span) -> None:
    """Gives a loop that is in place those of the bounds that it needs there."""
    span = pruned(span, loop)
    set_bounds(loop, span.lower, span.upper, span.step)


def set_inits(loop: ForOp, inits: Sequence[SSAValue]) -> None:
    loop.operands = [*loop.lower_operands, *loop.upper_operands, *inits]


def new_if(constraints: Iterable[Form], like: Operation, types: Sequence[Attribute] = ()) -> IfOp:
    """An `affine.if` on whether all the forms are zero or above. Both branches yield nothing so far."""
    map, operands = map_of(constraints)
    condition = AffineSet(map.data.num_dims, map.data.num_symbols, tuple(constraint(each) for each in map.data.results))
    return IfOp.create(
        operands=operands,
        result_types=types,
        properties={"condition": AffineSetAttr(condition)},
        regions=[Region(_new_body((), like)), Region(_new_body((), like))],
        location=like.location,
    )


def apply_op(form: Form) -> Operation:
    """An `affine.apply`, or a constant."""
    if form.constant is not None:
        return ops.constant(form.constant, ops.INDEX)
    map, operands = map_of([form])
    return ApplyOp.of(map.data, operands)


def value_of(form: Form, before: Operation) -> SSAValue:
    """The form's value, from a new op unless it is just a value."""
    if len(form.values) == 1 and form == Form.leaf(form.values[0]):
        return form.values[0]
    return insert(located(apply_op(form), before), before).results[0]


def insert(op: Operation, before: Operation) -> Operation:
    Rewriter.insert_op(op, InsertPoint.before(before))
    return op


def append(op: Operation, block: Block) -> Operation:
    """Puts the op last in a body, from wherever it was."""
    if op.parent:
        op.detach()
    return insert(op, end_of(block))


def mapped(values: Iterable[SSAValue], mapping: Mapping[SSAValue, SSAValue]) -> list[SSAValue]:
    return [mapping.get(value, value) for value in values]


def simplify_maps(root: Operation) -> None:
    """Composes `affine.apply` ops and constants into the maps that use them, and erases those left unused."""
    reader = Reader()
    for op in root.walk():
        if isinstance(op, ForOp):
            (span,) = nests.spans(op, reader)
            set_bounds(op, span.lower, span.upper)
        elif isinstance(op, AccessOp | MapOp):
            kept = len(op.operands) - op.map.data.num_dims - op.map.data.num_symbols
            op.map, operands = map_of(reader.results(op.map, op.operands[kept:]))
            op.operands = [*op.operands[:kept], *operands]
    erase_unused_indices(root)


def erase_unused_indices(root: Operation) -> None:
    for op in list(root.walk(reverse=True, region_first=True)):
        if isinstance(op, ApplyOp) and op.result.first_use is None:
            Rewriter.erase_op(op)
