"""Writes a `Pipeline` back as `image` ops, leaving out the stages that nothing needs."""

import math
from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, i64
from xdsl.ir import Block, Region, SSAValue

from lamina.analysis.expr import ONE, TRUE, Array, Expr, const, terms_of
from lamina.analysis.ranges import FULL
from lamina.analysis.reader import entry_function
from lamina.analysis.reductions import renamed
from lamina.analysis.stages import Check, Grid, Input, Launch, Pipeline, Repeat, Stage, Step, Table, Weights
from lamina.dialects import facts, hpvm, image, labels
from lamina.dialects.directives import Directive, set_directives
from lamina.passes import ops
from lamina.passes.placement import Placer


def write_pipeline(module: ModuleOp, pipeline: Pipeline) -> None:
    function = entry_function(module)
    block = Block(arg_types=function.function_type.inputs.data)
    for new, old in zip(block.args, function.args, strict=True):
        new.name_hint = old.name_hint
    needed = pipeline.needed
    _Writer(pipeline, needed, block).write()
    set_directives(module, _still_meant(pipeline, needed))
    function.detach_region(0)
    function.add_region(Region(block))


def _still_meant(pipeline: Pipeline, needed: set[Array]) -> list[Directive]:
    """Directives go with a stage that nothing needs, and so do those for what would have been made of it."""
    gone = {stage.label for stage in pipeline.stages if stage not in needed}
    unneeded, kept = gone & pipeline.mentioned, {array.label for array in needed}
    return [
        directive
        for directive in pipeline.directives
        if directive.stage in kept
        or (directive.stage not in gone and unneeded.isdisjoint(labels.owners(directive.stage)))
    ]


class _Writer(Placer):
    def __init__(self, pipeline: Pipeline, needed: set[Array], block: Block) -> None:
        super().__init__(block)
        self.pipeline, self.block, self.needed = pipeline, block, needed
        self.arrays: dict[Array, SSAValue] = {}

    def write(self) -> None:
        for argument, value in zip(self.pipeline.arguments, self.block.args, strict=True):
            if isinstance(argument, Expr):
                self.bind(argument, value)
        self.write_steps(self.pipeline.steps)
        self.add(func.ReturnOp(*(self.arrays[output] for output in self.pipeline.outputs)))

    def write_steps(self, steps: list[Step]) -> None:
        for step in steps:
            if isinstance(step, Check):
                if step.condition is not TRUE:
                    self.add(image.AssertOp(self.value(step.condition), step.error))
            elif isinstance(step, Repeat):
                self.write_repeat(step)
            elif isinstance(step, Launch):
                inputs, extents = [*map(self.array, step.arrays), *self.values(step.numbers)], step.extents or ()
                launch = image.LaunchOp(step.label, step.kernel, inputs, self.values(extents), step.element)
                self.define(step, self.add(launch).results[0])
            elif step in self.needed:
                self.write_stage(step)

    def define(self, array: Array, value: SSAValue) -> None:
        self.arrays[array] = value
        ops.name_after(value, array.label)
        self.written(array)

    def shaped(self, array: Grid, source: SSAValue) -> SSAValue:
        op = self.add(image.ShapedOp(array.label, source, self.values(array.extents or ())))
        if isinstance(array, Input) and array.range != FULL[array.element]:
            facts.put(op, facts.RANGE, array.range[:2])
        return op.results[0]

    def write_stage(self, stage: Stage) -> None:
        first, *updates = stage.definitions
        extents, block = self.values(stage.extents or ()), Block(arg_types=[i64] * len(stage.axes))
        with self.inside(block):
            for axis, argument in zip(stage.axes, block.args, strict=True):
                self.bind(axis, argument)
                labels.name_counter(argument, axis.data.label)
            self.add(image.YieldOp(self.value(first.value)))
        self.define(stage, self.add(image.StageOp(stage.label, stage.element, extents, block)).results[0])
        for update in updates:
            source = self.arrays[stage]
            block = Block(arg_types=[source.type])
            with self.inside(block):
                self.define(stage, block.args[0])
                for loop in update.loops:
                    self.write_ranges([loop])
                    self.written(stage)
                self.add(image.StoreOp(self.value(update.value), self.values(update.indices)))
            self.define(stage, self.add(image.UpdateOp(source, block)).results[0])

    def write_ranges(self, loops: Sequence[Expr]) -> None:
        for loop in loops:
            start, stop, step = self.values([loop.args[0], loop.args[1] + 1, ONE])
            counter = self.add(image.RangeOp(start, stop, step)).results[0]
            labels.name_counter(counter, loop.data.label)
            self.bind(loop, counter)

    def write_repeat(self, repeat: Repeat) -> None:
        count, condition = self.values([repeat.count, repeat.condition])
        initial = [self.arrays[carried.initial] for carried in repeat.carried]
        block = Block(arg_types=[i64, *(array.type for array in initial)])
        with self.inside(block):
            self.bind(repeat.round, block.args[0])
            for carried, argument in zip(repeat.carried, block.args[1:], strict=True):
                self.define(carried.current, self.shaped(carried.current, argument))
            self.write_steps(repeat.steps)
            self.add(hpvm.NextOp(self.value(repeat.next_condition), [self.arrays[c.next] for c in repeat.carried]))
        loop = self.add(hpvm.RepeatOp(count, condition, initial, block))
        for carried, result in zip(repeat.carried, loop.results, strict=True):
            self.define(carried.final, self.shaped(carried.final, result))

    def array(self, array: Array) -> SSAValue:
        if array not in self.arrays:
            with self.at_depth(0):
                if isinstance(array, Input):
                    self.define(array, self.shaped(array, self.block.args[array.position]))
                elif isinstance(array, Table):
                    self.define(array, self.add(image.TableOp(array.label, array.values)).results[0])
                elif isinstance(array, Weights):
                    count = math.prod(extent.data for extent in array.extents or ())
                    self.define(array, self.add(image.WeightsOp(array.blob, array.element, count)).results[0])
        return self.arrays[array]

    def scalar(self, name: str, *operands: SSAValue) -> SSAValue:
        return self.add(image.scalar(name, *operands)).results[0]

    def emit(self, expr: Expr) -> SSAValue:
        match expr.op:
            case "const":
                return self.add(ops.constant(expr.data, ops.TYPES[expr.type])).results[0]
            case "load":
                return self.add(image.ReadOp(self.array(expr.data), self.values(expr.args))).results[0]
            case "sum":
                return ops.sum_of(*terms_of(expr), self.value, lambda n: self.value(const(n)), self.scalar)
            case "reduce":
                (term, condition), loops = renamed(expr.args[:2], expr.args[2:])
                with self.inside(block := Block()):
                    self.write_ranges(loops)
                    if condition is not TRUE:
                        self.add(image.FilterOp(self.value(condition)))
                    self.add(image.YieldOp(self.value(term)))
                manner, _, kind = expr.data.rpartition("_")
                result = self.add(image.ReduceOp(image.Reduction(kind), block)).results[0]
                return self.scalar("wrap_i32", result) if manner == "wrapping" else result
            case _:
                return self.scalar(expr.op, *self.values(expr.args))
