"""Runs what HVX has no instructions for in loops over the lanes. LLVM would write every lane out, and take minutes."""

from collections.abc import Sequence

from xdsl.dialects.builtin import MemRefType, i1
from xdsl.ir import Attribute, Block, Operation, SSAValue

from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.ops import made_by
from lamina.target import Target

_FEW_LANES = 8
_DIVISIONS = ("arith.div", "arith.rem", "arith.floordiv")


def moved_as_integers(op: Operation, target: Target) -> SSAValue | None:
    """shuffle(floats) -> the shuffle of their bits, which registers can hold."""
    if ops.is_integer(result := op.results[0]):
        return None
    at, bits = Cursor(op), ops.integer(ops.bits_of(result))
    a, b = (at.bitcast(operand, bits) for operand in op.operands)
    return at.bitcast(at.shuffle(a, b, ops.mask_of(op)), ops.element_of(result))


def roll_up(block: Block) -> None:
    """Each run of such ops becomes one loop, as late as its users allow."""
    run: dict[Operation, None] = {}
    for op in list(block.ops):
        is_member = _needs_loop(op)
        if is_member:
            ends_run = bool(run) and ops.lanes_of(op.results[0]) != ops.lanes_of(next(iter(run)).results[0])
        else:
            ends_run = bool(op.regions) or not op.next_op or any(operand.owner in run for operand in op.operands)
        if run and ends_run:
            _write_loop(Cursor(op), run)
            run = {}
        if is_member:
            run[op] = None


def _needs_loop(op: Operation) -> bool:
    if not op.name.startswith(("arith.", "math.")) or not op.operands or op.name == "arith.bitcast":
        return False
    is_missing = op.name.startswith(_DIVISIONS) or not all(map(ops.is_integer, (*op.operands, *op.results)))
    return is_missing and (ops.lanes_of(op.results[0]) or 0) > _FEW_LANES


def _write_loop(at: Cursor, run: dict[Operation, None]) -> None:
    lanes, body = ops.lanes_of(next(iter(run)).results[0]) or 0, Block(arg_types=[ops.INDEX])
    inside, buffers, scalars = Cursor(body), list[SSAValue](), dict[SSAValue, SSAValue]()

    def place(vector: SSAValue) -> Sequence[SSAValue]:
        buffers.append(at.make("memref.alloc", [], MemRefType(_stored(vector), [lanes])))
        return buffers[-1], body.args[0]

    def lane_of(value: SSAValue) -> SSAValue:
        if not ops.lanes_of(value):
            return value
        if (number := constant_of(value)) is not None:
            return at.constant(number, ops.element_of(value))
        if (splat := made_by(value, "vector.broadcast")) and not ops.lanes_of(splat.operands[0]):
            return splat.operands[0]
        loaded = inside.make("memref.load", place(value), _stored(value))
        at.add(ops.create("vector.store", [_as(at, value, _stored(value)), buffers[-1], at.constant(0, ops.INDEX)]))
        return _as(inside, loaded, ops.element_of(value))

    outputs: dict[SSAValue, SSAValue] = {}
    for op in run:
        (result,), inside.location = op.results, op.location
        scalars.update({value: lane_of(value) for value in dict.fromkeys(op.operands) if value not in scalars})
        scalars[result] = inside.make(
            op.name, [*map(scalars.__getitem__, op.operands)], ops.element_of(result), **op.properties
        )
        if any(use.operation not in run for use in result.uses):
            inside.add(ops.create("memref.store", [_as(inside, scalars[result], _stored(result)), *place(result)]))
            outputs[result] = buffers[-1]
    inside.add(ops.create("scf.yield", []))
    zero, *bounds = (at.constant(number, ops.INDEX) for number in (0, lanes, 1))
    at.add(ops.with_blocks("scf.for", [zero, *bounds], [], body))
    for result, buffer in outputs.items():
        result.replace_all_uses_with(_as(at, at.load(buffer, zero, lanes), ops.element_of(result)))
    for buffer in buffers:
        at.add(ops.create("memref.dealloc", [buffer]))
    for op in reversed(run):
        op.detach()
        op.erase()


def _stored(vector: SSAValue) -> Attribute:
    return ops.integer(max(ops.bits_of(vector), 8))


def _as(at: Cursor, value: SSAValue, element: Attribute) -> SSAValue:
    """The same bits; or a truth value as a byte, or the reverse."""
    if element == i1:
        return at.compare("ne", value, at.splat(0, value))
    if ops.element_of(value) == i1:
        return at.resize(value, 8)
    return value if element == ops.element_of(value) else at.cast("arith.bitcast", value, element)
