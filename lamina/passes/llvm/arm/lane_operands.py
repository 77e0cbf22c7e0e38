"""Has a matrix product take its scalars from the lanes of registers, which NEON's products read for nothing.

LLVM would load each with an `ld1r`, which takes a vector unit too. Where the scalars of successive rounds lie side by
side, the loop is unrolled, and one load serves several rounds.
"""

from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.lifting import Lifter
from lamina.passes.llvm.arm.registers import REGISTER_BYTES
from lamina.passes.llvm.registers import bytes_of, fenced
from lamina.passes.llvm.words import neighbouring_loads
from lamina.target import Target

_UNUSED_LANE = -1
_SPARE_REGISTERS = 2
_MAX_OPS = 1000


class _Stream(NamedTuple):
    """A scalar is `length` neighbouring elements, of which `first` loads the lowest. Those of the next round follow."""

    first: Operation
    length: int


def take_from_lanes(loop: scf.ForOp, target: Target) -> None:
    body = loop.body.block
    splats = [op for op in body.ops if op.name == "vector.broadcast" and _is_new_factor(op)]
    if not splats or not any(map(ops.lanes_of, loop.results)) or target.is_big_endian:
        return
    lift = Lifter()
    streams = {op: stream for op in splats if (stream := _stream(op.operands[0], body, lift))}
    registers = sum(map(bytes_of, loop.results)) // REGISTER_BYTES + len(splats) + _SPARE_REGISTERS
    if len(streams) == len(splats) and registers <= target.vector_registers and (factor := _factor(loop, splats)) > 1:
        _unroll(loop, factor, streams)
        return
    for op in splats:
        at, (splat,) = Cursor(op), op.results
        lanes = [0, *[_UNUSED_LANE] * (8 * REGISTER_BYTES // ops.bits_of(splat) - 1)]
        register = fenced(at, at.pick(at.make(op.name, op.operands, splat.type), lanes))
        splat.replace_all_uses_with(_repeated(at, register, 0, splat))


def _is_new_factor(splat: Operation) -> bool:
    (scalar,), (result,) = splat.operands, splat.results
    is_new = isinstance(scalar.owner, Operation) and scalar.owner.parent is splat.parent and not ops.lanes_of(scalar)
    users = [use.operation for use in result.uses]
    if users and all(user.name.startswith("arith.ext") and ops.is_integer(result) for user in users):
        users = [use.operation for user in users for use in user.results[0].uses]
    is_factor = all(user.name.startswith(("arith.mul", "math.fma", "packed.")) for user in users)
    return is_new and is_factor and ops.bits_of(result) in (8, 16, 32, 64)


def _repeated(at: Cursor, register: SSAValue, lane: int, like: SSAValue) -> SSAValue:
    return at.shuffle(register, register, [lane] * (ops.lanes_of(like) or 0))


def _stream(scalar: SSAValue, body: Block, lift: Lifter) -> _Stream | None:
    loads = neighbouring_loads(scalar, lift)
    if not loads or loads[0].parent is not body:
        return None
    rest = lift(loads[0].operands[1]) - lift(body.args[0]) * len(loads)
    owners = (lift.sources[leaf].owner for leaf in rest.free)
    is_steady = not any(owner is body or (isinstance(owner, Operation) and owner.parent is body) for owner in owners)
    return _Stream(loads[0], len(loads)) if is_steady else None


def _factor(loop: scf.ForOp, splats: list[Operation]) -> int:
    """As many rounds as fill a register, or half of one. Bytes are about to be widened."""
    start, stop, step = map(constant_of, loop.operands[:3])
    inner = [*loop.body.block.ops][:-1]
    if start is None or stop is None or step != 1 or len(inner) > _MAX_OPS:
        return 1
    if any(op.regions or not op.results or op.name == "func.call" for op in inner):
        return 1
    sizes = [ops.bits_of(op.results[0]) // 8 for op in splats]
    most = REGISTER_BYTES // max(*sizes, 2)
    return next((n for n in (most, most // 2) if n * min(sizes) >= 8 and (stop - start) % n == 0), 1)


def _unroll(loop: scf.ForOp, factor: int, streams: dict[Operation, _Stream]) -> None:
    old, new = loop.body.detach_block(0), Block(arg_types=[loop.lb.type, *loop.result_types])
    at, registers = Cursor(new), dict[Operation, SSAValue]()
    *inner, end = old.ops
    counter, *carried = new.args
    for round in range(factor):
        moved = at.make("arith.addi", [counter, at.constant(round, counter.type)])
        copies = dict[SSAValue, SSAValue](zip(old.args, [moved, *carried], strict=True))
        for op in inner:
            at.location = op.location
            if op not in streams:
                at.add(op.clone(copies))
                continue
            if not round:
                memref, index = (copies.get(value, value) for value in streams[op].first.operands)
                loaded = at.load(memref, index, factor * streams[op].length)
                registers[op] = at.bitcast(loaded, ops.element_of(op.results[0]))
            copies[op.results[0]] = _repeated(at, registers[op], round, op.results[0])
        carried = [copies.get(value, value) for value in end.operands]
    at.add(scf.YieldOp(*carried))
    old.drop_all_references()
    loop.body.add_block(new)
    loop.operands[2] = Cursor(loop).constant(factor, counter.type)
    ops.erase_unused(new)
