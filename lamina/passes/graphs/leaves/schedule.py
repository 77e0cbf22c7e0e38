"""Shares the instances of an explicit graph out among threads and lanes, or among a GPU's groups."""

from collections.abc import Iterator, Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.analysis.affine.accesses import is_pure
from lamina.analysis.affine.guarantees import may_fault
from lamina.analysis.ranges import Range
from lamina.dialects import facts
from lamina.dialects.hpvm import AXES
from lamina.dialects.regions import ops_directly_in
from lamina.dialects.upstream.defining import constant_of
from lamina.dialects.verify import InvalidOp
from lamina.passes import surgery
from lamina.passes.cleanup.cse import CsePass
from lamina.passes.gpu.launches import Indices, origin, state_range
from lamina.passes.graphs.leaves import groups
from lamina.passes.graphs.leaves.grids import body_end, counter_of, role_of
from lamina.passes.graphs.leaves.registers import keep_in_registers
from lamina.passes.graphs.leaves.streams import prefetch_streams
from lamina.passes.graphs.leaves.unrolling import constant_rounds, unroll_over_buffers
from lamina.passes.lifting import Lifter
from lamina.passes.ops import Index, number_or_value
from lamina.passes.plain.code import Code
from lamina.passes.plain.serialize import serialize_update
from lamina.passes.remarks import remark
from lamina.passes.surgery import move, start_of
from lamina.target import Device, Target

_TASK_OPS = 1 << 17  # on scalars: fewer are not worth a task
_MAX_TASKS = 256
_USUAL_ROUNDS = 32  # of a loop whose bounds are not constant
_MAX_STRETCH = 256  # vectors along x in one piece of a leaf's grid


class HpvmSchedulePass(ModulePass):
    """Fits the loops of `hpvm-to-loops` to the target, once their memrefs are flat.

    On a CPU, the outermost grid is cut into tasks, and a leaf's instances along x become the lanes of masked vectors,
    whose rows may be prefetched. On a GPU, a leaf with no replicated parent is cut into groups. An instance's short
    loops are unrolled, and an atomic update that no other thread can meet becomes an ordinary one.
    """

    name = "hpvm-schedule"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not facts.get(op, facts.GRAPH):
            return
        target, is_serial = facts.target(op), facts.get(op, facts.OVERLAPPING)
        for atomic in (each for each in op.walk() if each.name == "memref.atomic_rmw"):
            if is_serial or _is_exclusive(atomic, target):
                facts.put(atomic, facts.EXCLUSIVE, True)
        for hint in [each for each in op.walk() if each.name == "memref.prefetch"] if target.device else ():
            if target.gpu or isinstance(hint.operands[0].owner, Operation):  # OpenCL's is for global memory
                surgery.erase(hint)
        for kernel in list(_kernels(op)):
            for call in (each for each in kernel.walk() if each.name == "func.call" and target.device):
                raise InvalidOp(call, "cannot run on a device, since its function is recursive or too large to inline")
            for loop in [each for each in kernel.walk() if role_of(each) == "thread.x"]:
                unroll_over_buffers(loop)
                if not facts.get(op, facts.ALIASED):
                    keep_in_registers(loop, None if target.gpu or target.scalar else _room_for(loop, target))
            if target.gpu:
                _cut_into_groups(_perfect_nest(kernel), target.gpu)
            elif not is_serial:
                _cut_into_tasks(_perfect_nest(kernel), target)
        for inner in list(op.walk()):
            if not target.gpu:
                inner.attributes.pop(facts.GPU, None)
            if facts.EXCLUSIVE in inner.attributes and not any(facts.MASKED in o.attributes for o in _around(inner)):
                serialize_update(Code(inner), inner)
        CsePass().apply(ctx, op)


def _around(op: Operation) -> Iterator[Operation]:
    while parent := op.parent_op():
        yield (op := parent)


def _kernels(parent: Operation) -> Iterator[Operation]:
    for op in ops_directly_in(parent):
        yield from [op] if role_of(op) else _kernels(op)


def _is_exclusive(atomic: Operation, target: Target) -> bool:
    """Whether its buffer belongs to one thread. On a CPU, a block has only one."""
    if not (loops := [op for op in _around(atomic) if role_of(op)]):
        return any(op.name == "func.func" and not op.properties.get("sym_visibility") for op in _around(atomic))
    allocation = origin(atomic.operands[1]).owner
    if not isinstance(allocation, Operation) or allocation.name != "memref.alloc":
        return False
    return facts.SHARED in allocation.attributes or loops[0 if target.gpu else -1].is_ancestor(allocation)


def _perfect_nest(outermost: Operation) -> list[Operation]:
    """The loops of its grid, for x, y and z. Whatever stood between them goes outside, or else inside."""
    nest = [outermost]
    while not role_of(loop := nest[0]).endswith("x"):
        *between, inner = _up_to_marked(loop)
        for op in between:
            is_free = is_pure(op) and not may_fault(op) and bool(op.results)
            if is_free and not any(outermost.is_ancestor(value.owner) for value in op.operands):
                move([op], outermost)
        move([op for op in between if op.parent is inner.parent], start_of(inner.regions[0].block))
        nest.insert(0, inner)
    return nest


def _up_to_marked(loop: Operation) -> list[Operation]:
    body = list(loop.regions[0].ops)
    return body[: 1 + next((k for k, op in enumerate(body) if role_of(op)), len(body))]


def _replace_nest(nest: Sequence[Operation], ids: Sequence[SSAValue], before: Operation) -> None:
    lift = Lifter()
    for loop, value in zip(nest, ids, strict=True):
        state_range(value, known := lift(counter_of(loop)).range)
        if isinstance(value.owner, Block) and (counting := value.owner.parent_op()):
            facts.put(counting, facts.COUNTER, known[:2])
        value.name_hint = counter_of(loop).name_hint
    surgery.redirect(map(counter_of, nest), ids)
    surgery.inline(nest[0].regions[0].block, ids[:1], before)
    surgery.erase(nest[-1])


def _cut_into_groups(nest: Sequence[Operation], device: Device) -> None:
    if role_of(outermost := nest[-1]).startswith("block"):
        return
    counts = [number_or_value(loop.operands[1]) for loop in nest]
    group, code = groups.tile(counts, device), Indices(outermost)
    blocks = [code.pieces(code.greatest(count, 0), size) for count, size in zip(counts, group, strict=False)]
    loops: dict[str, Operation] = {}
    for kind in ("block", "thread"):
        for axis in reversed(range(len(nest))):
            if kind == "block":
                loop = code.loop(0, blocks[axis], 1)
            else:
                start = code.times(counter_of(loops[f"block.{AXES[axis]}"]), group[axis])
                loop = code.loop(start, code.least(code.plus(start, group[axis]), counts[axis]), 1)
                facts.put(loop, facts.ROUNDS, group[axis])
            facts.put(loop, facts.GPU, role := f"{kind}.{AXES[axis]}")
            loops[role], code = loop, Indices(body_end(loop))
    facts.put(first := next(iter(loops.values())), facts.WORK_GROUP, group)
    first.attributes[facts.KERNEL] = outermost.attributes[facts.KERNEL]
    ids = [counter_of(loops[f"thread.{axis}"]) for axis in AXES[: len(nest)]]
    _replace_nest(nest, ids, body_end(loops["thread.x"]))


def _work(op: Operation) -> int:
    """About how many ops one round of it runs."""

    def rounds(inner: Operation) -> int:
        known = constant_rounds(inner)
        return len(known[:_TASK_OPS]) if known is not None else 1 if inner.name == "scf.if" else _USUAL_ROUNDS

    return 1 + sum(rounds(inner) * _work(inner) if inner.regions else 1 for inner in ops_directly_in(op))


def _lanes(target: Target) -> int:
    return 1 if target.scalar else target.vector_bytes // 4


def _width(instances: Operation, target: Target) -> int:
    """A row that fits two registers runs at once, which shares out what its instances have in common."""
    known, lanes = constant_rounds(instances), _lanes(target)
    return lanes if known is None or len(known) > 2 * lanes or lanes == 1 else 1 << max(len(known) - 1, 0).bit_length()


def _room_for(instances: Operation, target: Target) -> int:
    """How many values of each instance the registers hold, beside a few operands."""
    return (target.vector_registers - 4) // -(-_width(instances, target) // _lanes(target))


def _cut_into_tasks(nest: Sequence[Operation], target: Target) -> None:
    """A task takes a run of pieces. A piece is a block, or a stretch of a leaf's instances along x."""
    outermost, work, host = nest[-1], _work(nest[0]), Indices(nest[-1])
    counts = [host.greatest(loop.operands[1], 0) for loop in nest]
    is_leaf, stretch, lanes = role_of(outermost).startswith("thread"), 1, _lanes(target)
    if is_leaf:
        stretch = lanes * min(max(_TASK_OPS // (work * lanes), 1), _MAX_STRETCH)
    pieces = [host.pieces(counts[0], stretch), *counts[1:]]
    total: Index = 1
    for count in pieces:
        total = host.times(total, count)
    in_piece = host.greatest(host.least(counts[0], stretch), 1)
    share = host.greatest(host.pieces(total, _MAX_TASKS), host.pieces(max(_TASK_OPS // work, 1), in_piece))
    tasks = host.loop(0, host.pieces(total, share), 1)
    tasks.attributes[facts.KERNEL] = outermost.attributes[facts.KERNEL]
    facts.put(tasks, facts.PARALLEL, True)

    code = Indices(body_end(tasks))
    first = code.times(counter_of(tasks), share)
    run, ids = _count_through(code, first, code.least(code.plus(first, share), total), pieces)
    code = Indices(end := body_end(run))
    if is_leaf:
        state_range(ids[0], Range(0, max(Lifter()(host.value(pieces[0])).range.hi - 1, 0)))
        start = code.times(ids[0], stretch)
        is_whole = isinstance(counts[0], int) and counts[0] <= stretch
        start, stop = (0, counts[0]) if is_whole else (start, code.least(code.plus(start, stretch), counts[0]))
        row = code.loop(start, stop, 1)
        facts.put(row, facts.GPU, "thread.x")
        ids[0], end = counter_of(row), body_end(row)
    remark(outermost, "shared among threads")
    _replace_nest(nest, ids, end)
    _hoist_buffers(run)
    for loop in [op for op in tasks.walk() if role_of(op) == "thread.x"]:
        if (width := _width(loop, target)) > 1:
            prefetch_streams(loop, tasks, target)
            facts.put(loop, facts.VECTORIZE, width)
            facts.put(loop, facts.MASKED, True)
            remark(loop, f"in vectors of {width}")


def _count_through(
    code: Indices, first: Index, stop: Index, sizes: Sequence[Index]
) -> tuple[Operation, list[SSAValue]]:
    """A loop over some places of a grid, with their ids. Only the first place takes divisions."""
    initial, rest = list[SSAValue](), first
    for size in sizes[:-1]:
        higher = code.over(rest, divisor := code.greatest(size, 1))
        initial.append(code.value(code.minus(rest, code.times(higher, divisor))))
        rest = higher
    loop = code.loop(first, stop, 1, [*initial, code.value(rest)])
    code, digits = Indices(end := body_end(loop)), loop.regions[0].block.args[1:]
    ids = [code.make("arith.maxsi", [digit, code.value(0)]) for digit in digits]  # which can have a range
    carry = code.value(1)
    for axis, size in enumerate(sizes):
        following = code.make("arith.addi", [digits[axis], carry])
        wraps = code.compare("eq", following, code.value(size))
        end.operands[axis] = code.make("arith.select", [wraps, code.value(0), following])
        carry = code.make("arith.select", [wraps, code.value(1), code.value(0)])
    return loop, ids


def _hoist_buffers(run: Operation) -> None:
    """The blocks of a task take turns with one buffer, if they would all ask for the same."""
    assert run.next_op
    for op in list(run.regions[0].ops):
        if op.name == "memref.alloc" and constant_of(op.operands[0]) is not None:
            op.operands[0] = Indices(run).value(constant_of(op.operands[0]))
            frees = [use.operation for use in op.results[0].uses if use.operation.name == "memref.dealloc"]
            move([op], run)
            move(frees, run.next_op)
