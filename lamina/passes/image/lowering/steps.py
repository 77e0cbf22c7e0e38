"""Writes the steps that are in no stage's loops, and decides where their results lie and when those are freed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    StringAttr,
    i1,
    i64,
)
from xdsl.ir import Block

from lamina.analysis.algebra import apply
from lamina.analysis.expr import ONE, ZERO, Array, Expr, arrays_in, variable
from lamina.analysis.stages import Check, Grid, Launch, Repeat, Stage, Step, control_of, walk
from lamina.passes import ops
from lamina.passes.image.lowering import arena
from lamina.passes.image.lowering.buffers import Buffer, Layout, borrowed
from lamina.passes.image.lowering.kernels import write_launch
from lamina.passes.image.lowering.nests import Nests
from lamina.scalars import BOOL, I64, Element


class Steps:
    def __init__(self, nests: Nests, kernels: Mapping[str, func.FuncOp], messages: Sequence[str]) -> None:
        self.nests, self.kernels, self.messages = nests, kernels, messages
        self.code, self.schedule, self.boxes = nests.code, nests.schedule, nests.boxes
        steps = walk(self.schedule.pipeline.steps)
        self.launched = {array for step, _ in steps if isinstance(step, Launch) for array in step.arrays}

    def compute_in_place(self, output: Stage) -> bool:
        """Lends an output's storage to the updated stage or the kernel that it copies bit for bit, if any."""
        read, buffer = output.definitions[0].value, self.code.buffers[output]
        source = read.data if read.op == "load" and read.args == output.axes and len(output.definitions) == 1 else None
        if isinstance(source, Launch) and source not in self.code.buffers:
            if buffer.layout.size and (source.element, source.extents) == (output.element, output.extents):
                self.code.buffers[source] = buffer
            return source in self.code.buffers
        if not isinstance(source, Stage) or source in self.code.buffers or not source.is_whole:
            return False
        is_alike = (
            source.extents == output.extents and ops.stored_type(source.stored_as) == buffer.layout.type.element_type
        )
        if is_alike and self.is_root(source) and not self.is_dense(source):
            self.code.buffers[source] = Buffer(buffer.memref, replace(buffer.layout, element=source.stored_as))
        return source in self.code.buffers

    def lend_arena(self, steps: Sequence[Step], last_reader: Mapping[Array, Step | None]) -> Buffer | None:
        """Gives kernels' results their places in one allocation. A device's runtime pools its buffers instead."""
        code = self.code
        if self.schedule.pipeline.device:
            return None
        homeless = {step for step in steps if isinstance(step, Launch) and step not in code.buffers}
        offsets, size = arena.planned(steps, homeless, last_reader, self.nests.typical)
        if not offsets:
            return None
        whole = code.allocate(Layout(Element.u8, [ZERO], [ONE], size))
        for launch, offset in offsets.items():
            layout = borrowed(launch.element, launch.extents or (), ())
            sizes = [] if layout.type.has_static_shape() else [code.as_index(layout.size or ZERO)]
            view = ops.create("memref.view", [whole.memref, code.as_index(offset), *sizes], layout.type)
            code.buffers[launch] = Buffer(code.add(view).results[0], layout)
        return whole

    def write(self, steps: Sequence[Step], still_needed: Sequence[Expr] = ()) -> None:
        """Each buffer is freed after the last step that reads it."""
        code = self.code
        running = [s for s in steps if not isinstance(s, Stage) or self.is_root(s)]
        last_reader: dict[Array, Step | None] = {array: step for step in running for array in self.read_by(step)}
        last_reader.update((step, None) for step in running if isinstance(step, Stage) and step.exported)
        last_reader.update((array, None) for expr in still_needed for array in expr.arrays)
        owned: list[Array] = []
        shared = self.lend_arena(running, last_reader)
        for step in running:
            if isinstance(step, Launch | Stage) and step not in code.buffers and self.is_dense(step):
                code.buffers[step] = code.allocate(borrowed(step.element, step.extents or (), ()))
                owned.append(step)
            if isinstance(step, Check):
                code.add(
                    ops.create("cf.assert", [code.value(step.condition)], msg=StringAttr(self.messages[step.error]))
                )
            elif isinstance(step, Repeat):
                self.write_repeat(step)
                owned = [a for a in owned if all(a is not c.initial for c in step.carried)]
                owned += (c.final for c in step.carried)
            elif isinstance(step, Launch):
                write_launch(code, step, self.kernels[step.kernel], self.nests.tasks.threads)
            elif self.nests.write_root(step):
                owned.append(step)
            for array in [array for array in owned if last_reader.get(array) is step]:
                code.free(code.buffers[array])
                owned.remove(array)
        code.values(still_needed)
        for buffer in (*(code.buffers[array] for array in owned), *([shared] if shared else ())):
            code.free(buffer)

    def is_dense(self, array: Grid) -> bool:
        return isinstance(array, Launch) or array in self.launched

    def is_root(self, stage: Stage) -> bool:
        return stage in self.boxes and not self.schedule.placements[stage].compute

    def read_by(self, step: Step) -> set[Array]:
        arrays: set[Array] = set()
        for inner, _ in walk([step]):
            if isinstance(inner, Stage):
                arrays |= self.schedule.read_by(inner)
            else:
                arrays.update(arrays_in(control_of(inner)))
        return arrays

    def write_repeat(self, repeat: Repeat) -> None:
        """Each carried array has two buffers, which change places after every round."""
        code, count = self.code, len(repeat.carried)
        entering = [code.buffers[carried.initial] for carried in repeat.carried]
        spare = [code.allocate(buffer.layout) for buffer in entering]
        initial = [*code.values([ZERO, repeat.condition]), *(buffer.memref for buffer in entering + spare)]
        types = [i64, i1, *(value.type for value in initial[2:])]
        with code.inside(before := Block(arg_types=types)):
            done, wanted = variable("round", I64), variable("wanted", BOOL)
            code.bind(done, before.args[0])
            code.bind(wanted, before.args[1])
            goes_on = apply("and", wanted, apply("lt", done, repeat.count))
            code.add(ops.create("scf.condition", [code.value(goes_on), *before.args]))
        with code.inside(body := Block(arg_types=types)), code.counting(repeat.round, body.args[0]):
            current, following = body.args[2 : 2 + count], body.args[2 + count :]
            for carried, buffer, old, new in zip(repeat.carried, entering, current, following, strict=True):
                code.buffers[carried.current], code.buffers[carried.next] = (
                    Buffer(m, buffer.layout) for m in (old, new)
                )
                code.written(carried.current)
            self.write(repeat.steps, [repeat.next_condition])
            code.add(
                ops.create("scf.yield", [*code.values([repeat.round + 1, repeat.next_condition]), *following, *current])
            )
        results = code.add(ops.with_blocks("scf.while", initial, types, before, body)).results
        for carried, buffer, final, unused in zip(
            repeat.carried, entering, results[2:], results[2 + count :], strict=False
        ):
            code.buffers[carried.final] = Buffer(final, buffer.layout)
            code.written(carried.final)
            code.free(Buffer(unused, buffer.layout))
