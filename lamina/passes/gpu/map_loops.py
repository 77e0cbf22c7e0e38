"""Shares the rounds of marked loops out among the blocks and threads of a launch."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.dialects import facts
from lamina.dialects.regions import ops_directly_in
from lamina.dialects.upstream.gpu import LaunchOp
from lamina.dialects.verify import InvalidOp
from lamina.passes import ops, surgery
from lamina.passes.gpu import launches
from lamina.passes.gpu.barriers import place_barriers
from lamina.passes.gpu.launches import Indices, written_by
from lamina.passes.lifting import Lifter
from lamina.passes.ops import Index, number_or_value
from lamina.passes.surgery import move

_AXES = "xyz"
_LOOP_MARKS = (facts.GPU, facts.PARALLEL, facts.ROUNDS, facts.WORK_GROUP, facts.KERNEL)


class GpuMapLoopsPass(ModulePass):
    """Turns each nest of loops with `lamina.gpu`, and each loop with `lamina.parallel`, into a `gpu.launch`.

    A task becomes a block of one thread. A thread loop becomes a test, or a loop in steps of the block's size. What a
    block stores outside its thread loops is left to its first thread, and barriers go between the pieces of a block's
    code that depend on each other. Buffers that a block's threads share are marked `lamina.shared`.
    """

    name = "gpu-map-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lifter = Lifter()
        for loop in list(kernel_loops(op)):
            _Kernel(loop, lifter).map()
        facts.put(op, facts.LEVEL, "gpu")


def kernel_loops(parent: Operation) -> Iterator[scf.ForOp]:
    for op in ops_directly_in(parent):
        if isinstance(op, scf.ForOp) and (facts.GPU in op.attributes or facts.get(op, facts.PARALLEL)):
            yield op
        elif not isinstance(op, LaunchOp):
            yield from kernel_loops(op)


def _role(op: Operation) -> str:
    if facts.GPU not in op.attributes:
        return ""
    if (role := facts.get(op, facts.GPU)) not in facts.GPU_LOOPS or not isinstance(op, scf.ForOp) or op.results:
        raise InvalidOp(op, f"expected a loop without results, marked as one of {', '.join(facts.GPU_LOOPS)}")
    return role


def _is_thread_loop(op: Operation) -> bool:
    return _role(op).startswith("thread")


def _has_threads(op: Operation) -> bool:
    return any(map(_is_thread_loop, op.walk()))


def _block_loops(outermost: scf.ForOp) -> dict[int, scf.ForOp]:
    """By axis, from the outside in."""
    if not _role(outermost):
        return {0: outermost}
    nest: dict[int, scf.ForOp] = {}
    for loop in (op for op in outermost.walk() if isinstance(op, scf.ForOp) and _role(op).startswith("block")):
        around = [*nest.values()][-1] if nest else loop.parent_op()
        beside = (op for op in around.regions[0].ops if op is not loop) if nest and around else ()
        if (
            (axis := _AXES.index(_role(loop)[-1])) in nest
            or loop.parent_op() is not around
            or any(map(written_by, beside))
        ):
            raise InvalidOp(loop, "expected loops over blocks to be nested directly, with at most one for each axis")
        nest[axis] = loop
    return nest


def _work_group(outermost: scf.ForOp) -> list[int]:
    match facts.get(outermost, facts.WORK_GROUP, [1, 1, 1]):
        case [int(x), int(y), int(z)] if min(x, y, z) > 0:
            return [x, y, z]
        case _:
            raise InvalidOp(outermost, f"expected 3 positive numbers as `{facts.WORK_GROUP}`")


class _Kernel:
    def __init__(self, outermost: scf.ForOp, lifter: Lifter) -> None:
        self.outermost, self.nest, self.sizes = outermost, _block_loops(outermost), _work_group(outermost)
        marked = [op for op in outermost.walk() if isinstance(op, scf.ForOp) and (op is outermost or _role(op))]
        # The ranges are read before any counter loses its loop.
        self.counters = {loop: lifter(loop.body.block.args[0]).range for loop in marked}
        self.spans = {loop: (lifter(loop.ub) - lifter(loop.lb)).range for loop in marked}
        self.launch = Indices(outermost).launch([self._blocks(axis, lifter) for axis in range(3)], self.sizes)

    def _blocks(self, axis: int, lifter: Lifter) -> Index:
        if not (loop := self.nest.get(axis)):
            return 1

        def is_inside(value: SSAValue) -> bool:
            if (inside := self.outermost.is_ancestor(value.owner)) and isinstance(value.owner, Block):
                raise InvalidOp(loop, "expected the bounds of a loop over blocks to be the same in every block")
            return inside

        host, copies = Indices(self.outermost), dict[SSAValue, SSAValue]()
        surgery.recompute(loop.operands, self.outermost, is_inside, copies)
        start, stop, step = (copies.get(bound, bound) for bound in loop.operands[:3])
        count, counter = host.pieces(host.minus(stop, start), step), self.counters[loop]
        most = min(facts.get(loop, facts.ROUNDS, math.inf), counter.hi - counter.lo + 1)
        return host.least(count, most) if most < lifter(host.value(count)).range.hi else count

    def map(self) -> None:
        launch, body = self.launch, self.launch.body.block
        if title := self.outermost.attributes.get(facts.KERNEL):
            launch.attributes[facts.KERNEL] = title
        move([self.outermost], surgery.end_of(body))
        for axis, loop in self.nest.items():
            self._run_once(loop, launches.block_ids(launch)[axis], loop)
        if not launches.is_alone(launch):
            for op in _outside_threads(launch):
                if op.name == "memref.alloc" and facts.SHARED not in op.attributes:
                    facts.put(op, facts.SHARED, True)
            place_barriers(body, _is_thread_loop)
        self._share_out(body, {axis for axis, size in enumerate(self.sizes) if size > 1})
        for op in launch.body.walk():
            for mark in _LOOP_MARKS:
                op.attributes.pop(mark, None)

    def _run_once(self, loop: scf.ForOp, round: Index, before: Operation) -> None:
        """Replaces the loop by that one of its rounds."""
        code = Indices(before)
        counter = code.value(code.plus(loop.lb, code.times(round, loop.step)))
        if counter is not loop.lb and counter is not round:
            launches.state_range(counter, self.counters[loop])
        if counter is not loop.lb and counter not in launches.thread_ids(self.launch):
            counter.name_hint = loop.body.block.args[0].name_hint
        surgery.inline(loop.body.block, [counter], before)
        surgery.erase(loop)

    def _share_out(self, block: Block, alike: set[int]) -> None:
        """The threads along the axes `alike` all come here with the same values."""

        def is_done_once(op: Operation) -> bool:
            return bool(alike and not launches.gives_values(op) and not _has_threads(op) and written_by(op))

        for once, group in [(once, [*group]) for once, group in groupby(block.ops, is_done_once)]:
            if once:
                self._leave_to_first(group, alike)
                continue
            for op in group:
                if isinstance(op, scf.ForOp) and _is_thread_loop(op):
                    self._thread_loop(op, alike)
                elif op.regions:
                    for region in op.regions:
                        for inner in region.blocks:
                            self._share_out(inner, alike)

    def _thread_loop(self, loop: scf.ForOp, alike: set[int]) -> None:
        role, ids = _role(loop), launches.thread_ids(self.launch)
        axes = [0, 1, 2] if role == "threads" else [_AXES.index(role[-1])]
        if any(self.sizes[axis] > 1 and axis not in alike for axis in axes):
            raise InvalidOp(loop, "is inside another loop over the same threads")
        rest, is_innermost = alike - {*axes}, not any(map(_has_threads, loop.body.ops))
        if rest and is_innermost:
            self._leave_to_first([loop], rest)
        elif rest and any(op.name == "memref.alloc" for op in _outside_threads(loop)):
            raise InvalidOp(loop, "has a buffer that only some of the block's threads would share")
        elif not is_innermost:
            self._share_out(loop.body.block, rest)

        code, count = Indices(loop), math.prod(self.sizes[axis] for axis in axes)
        thread = code.linear([ids[axis] for axis in axes], [self.sizes[axis] for axis in axes])
        span, step = self.spans[loop], number_or_value(loop.step)
        reach = (count - 1) * step if isinstance(step, int) else None
        if facts.get(loop, facts.ROUNDS, math.inf) > count and (not isinstance(step, int) or span.hi > count * step):
            loop.operands[0] = code.value(code.plus(loop.lb, code.times(thread, step)))
            loop.operands[2] = code.value(code.times(count, step))
            facts.put(loop, facts.COUNTER, self.counters[loop][:2])
        elif reach is not None and span.lo > reach:
            self._run_once(loop, thread, loop)
        else:
            offset, length = code.value(code.times(thread, step)), code.value(code.minus(loop.ub, loop.lb))
            self._run_once(loop, thread, code.when(code.compare("slt", offset, length)))

    def _leave_to_first(self, done: Sequence[Operation], axes: set[int]) -> None:
        code, ids = Indices(done[0]), launches.thread_ids(self.launch)
        place, *others = (ids[axis] for axis in sorted(axes))
        for other in others:
            place = code.make("arith.ori", [place, other])
        move(done, code.when(code.compare("eq", place, code.constant(0, ops.INDEX))))


def _outside_threads(parent: Operation) -> Iterator[Operation]:
    for op in ops_directly_in(parent):
        if not _is_thread_loop(op):
            yield op
            yield from _outside_threads(op)
