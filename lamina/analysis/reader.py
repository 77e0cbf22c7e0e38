"""Reads the entry function of an `image`-level module, whose calls have been dissolved, as a `Pipeline`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from lamina.analysis.algebra import apply, clamp, floordiv, maximum, minimum, reduction, select
from lamina.analysis.borders import bordered_place, with_border
from lamina.analysis.expr import ONE, TRUE, ZERO, Expr, conjuncts, const, index, load, postorder, symbol
from lamina.analysis.ranges import FULL, Range
from lamina.analysis.reductions import exists, neutral, slid_arrays
from lamina.analysis.stages import (
    Carried,
    Check,
    Definition,
    Grid,
    Input,
    Launch,
    Pipeline,
    Repeat,
    Stage,
    Step,
    Table,
    Weights,
    copy_of,
    new_axes,
    new_stage,
    safe_load,
)
from lamina.analysis.typical import TYPICAL_SIZE
from lamina.analysis.updates import with_kept_range
from lamina.dialects import blobs, facts, hpvm, image, labels
from lamina.dialects.directives import directives_of
from lamina.dialects.image import Border, Reduction
from lamina.dialects.upstream.defining import constant_of
from lamina.errors import Error
from lamina.scalars import BOOL, I64, MAX_EXTENT, Element
from lamina.target import MAX_GPU_ELEMENTS

_TYPICAL_SCALAR = 8
_TYPICAL_WINDOW = 17
_ENDLESS = 2**56  # no loop of this many rounds ever finishes


def entry_function(module: ModuleOp) -> func.FuncOp:
    name = facts.signature(module).name
    for op in module.ops:
        if isinstance(op, func.FuncOp) and op.sym_name.data == name:
            return op
    raise Error(f"the module has no function `{name}`, which its signature names")


def read_pipeline(module: ModuleOp) -> Pipeline:
    reader = Reader(module)
    if reader.fallible:
        raise Error("this pass needs reads that are known to be safe: run `image-check-reads` first")
    return reader.pipeline


@dataclass
class Generator:
    """The loops of a reduction or update so far, and the condition under which the rest of its block runs."""

    loops: list[Expr] = field(default_factory=list[Expr])
    condition: Expr = TRUE


class Reader:
    """Every load that it makes is safe: borders are applied, and a read that can fail is clamped."""

    def __init__(self, module: ModuleOp) -> None:
        self.strict: bool = facts.get(module, facts.STRICT_FP, False)
        self.function = entry_function(module)
        self.values: dict[SSAValue, Expr] = {}
        self.arrays: dict[SSAValue, Grid] = {}
        self.counters: dict[Operation, Expr] = {}  # of each `image.range`, counting in steps of one
        self.made: dict[Operation, Step] = {}
        self.fallible = False
        self._labels = labels.Names()
        self._parameters = facts.signature(module).parameters
        self._launched: dict[Grid, Grid] = {}
        target = facts.target(module) if facts.TARGET in module.attributes else None
        self.pipeline = Pipeline(
            [None] * len(self.function.args), target, directives=directives_of(module), strict=self.strict
        )
        self._read_arguments(module)
        self._read_steps(self.function.body.block, self.pipeline.steps)
        end = self.function.body.block.last_op
        assert end
        self.pipeline.outputs = [self._export(result, self.pipeline.steps) for result in end.operands]

    def _read_arguments(self, module: ModuleOp) -> None:
        signature, pipeline = facts.signature(module), self.pipeline
        arguments = self.function.args
        for argument, parameter in zip(arguments, signature.parameters, strict=False):
            if not isinstance(argument.type, image.ArrayType):
                value = symbol(parameter.name, parameter.element.reads_as, FULL[parameter.element])
                pipeline.arguments[argument.index] = self.values[argument] = value
                is_size = any(parameter.name in output.extents for output in signature.outputs if output.extents[1:])
                guess = min(TYPICAL_SIZE if is_size else _TYPICAL_SCALAR, value.range.hi)
                known = pipeline.estimates if is_size else pipeline.typical
                known[value] = value.like(guess if parameter.default is None else parameter.default)
        longest = MAX_GPU_ELEMENTS if pipeline.target and pipeline.target.gpu else MAX_EXTENT
        for argument, name in zip(arguments[len(signature.parameters) :], signature.sizes, strict=True):
            value = symbol(name, Element.i64, Range(0, longest))
            pipeline.arguments[argument.index] = self.values[argument] = value
            pipeline.sizes.append(value)
        estimates = {each.args[0]: float(each.args[1]) for each in pipeline.directives if each.name == "estimate"}
        scalars = [*pipeline.typical, *pipeline.estimates, *pipeline.sizes]
        for value in (value for value in scalars if value.data.label in estimates):
            likely = estimates[value.data.label]
            known = pipeline.typical if value in pipeline.typical else pipeline.estimates
            known[value] = value.like(
                likely if value.type.is_float else min(max(likely, value.range.lo), value.range.hi)
            )

    def _read_steps(self, block: Block, steps: list[Step]) -> None:
        for op in list(block.ops)[:-1]:
            match op:
                case image.ShapedOp():
                    self._read_shaped(op)
                case image.TableOp():
                    self._read_table(op)
                case image.WeightsOp():
                    self._read_weights(op)
                case image.LaunchOp():
                    steps.append(self._read_launch(op, steps))
                case image.StageOp():
                    steps.append(self._read_stage(op))
                case image.UpdateOp():
                    stage = self._read_update(op)
                    steps.remove(stage)
                    steps.append(self._finished(op, stage))
                case image.AssertOp():
                    steps.append(Check(self.values[op.condition], op.error.value.data))
                    if steps is self.pipeline.steps:  # a `repeat` may have no rounds
                        self._rely_on(self.values[op.condition])
                case hpvm.RepeatOp():
                    steps.append(self._read_repeat(op, steps))
                case _:
                    self._read_value(op)
            if isinstance(op, image.StageOp | image.UpdateOp | image.AssertOp | image.LaunchOp | hpvm.RepeatOp):
                self.made[op] = steps[-1]

    def _rely_on(self, condition: Expr) -> None:
        """After `assert radius < 100`, the parameter has that range, which may make lanes much narrower."""
        for test in conjuncts(condition):
            if test.op in ("lt", "le") and test.args[0].type is I64 and any(side.is_constant for side in test.args):
                (low, high), gap = test.args, int(test.op == "lt")
                for argument, given in zip(self.function.args, self.pipeline.arguments, strict=True):
                    if given is high and high in self.pipeline.typical:
                        self.values[argument] = maximum(self.values[argument], low + gap)
                    elif given is low and low in self.pipeline.typical:
                        self.values[argument] = minimum(self.values[argument], high - gap)

    def _extents(self, values: Sequence[SSAValue]) -> tuple[Expr, ...]:
        """An extent has been checked by the time that it is used as one, so later uses may rely on its range too."""
        for value in values:
            self.values[value] = clamp(self.values[value], 0, MAX_EXTENT)
        return tuple(self.values[value] for value in values)

    def _read_shaped(self, op: image.ShapedOp) -> None:
        if op.source not in self.arrays:
            element, position = image.array_type(op.source).element, self.function.args.index(op.source)
            label, is_dense = self._labels.new(op.label.data), not self._parameters[position].strided_axes
            known = Range(*facts.get(op, facts.RANGE, FULL[element]))
            array = Input(label, element, known, self._extents(op.extents), position, is_dense)
            self.arrays[op.source] = self.pipeline.arguments[position] = array
        self.arrays[op.result] = self.arrays[op.source]

    def _read_table(self, op: image.TableOp) -> None:
        element, shape = image.array_type(op.result).element, op.values.get_shape()
        values = np.frombuffer(op.values.data.data, element.dtype).reshape(shape)
        known = Range(values.min().item(), values.max().item()) if np.isfinite(values).all() else FULL[element]
        table = Table(self._labels.new(op.label.data), element, known, tuple(map(const, shape)), op.values)
        self.arrays[op.result] = table

    def _read_weights(self, op: image.WeightsOp) -> None:
        element, extents = image.array_type(op.result).element, (const(op.count.value.data),)
        label = self._labels.new(f"weights{len(self.arrays)}")
        self.arrays[op.result] = Weights(label, element, FULL[element], extents, blobs.name_of(op) or "")

    def _read_launch(self, op: image.LaunchOp, steps: list[Step]) -> Launch:
        def dense(value: SSAValue) -> Grid:
            array = self.arrays[value]
            if isinstance(array, Launch | Weights) or (isinstance(array, Input) and array.is_dense):
                return array
            if self._launched.get(array) not in steps:
                self._launched[array] = self._export(value, steps)
            return self._launched[array]

        element, extents = image.array_type(op.result).element, self._extents(op.extents)
        arrays = [dense(value) for value in op.inputs if value in self.arrays]
        numbers = [self.values[value] for value in op.inputs if value not in self.arrays]
        label = self._labels.new(op.label.data)
        launch = Launch(label, element, FULL[element], extents, op.kernel.string_value(), arrays, numbers)
        self.arrays[op.result] = launch
        return launch

    def _read_stage(self, op: image.StageOp) -> Stage:
        block, extents = op.body.block, self._extents(op.extents) or None
        axes = new_axes(image.axis_names(op.result), extents)
        self.values.update(zip(block.args, axes, strict=True))
        _, end = self._read_body(block)
        element = image.array_type(op.result).element
        stage = new_stage(self._labels.new(op.label.data), axes, self.values[end.operands[0]], extents, element)
        stage.definitions[0].op, self.arrays[op.result] = op, stage
        return stage

    def _read_update(self, op: image.UpdateOp) -> Stage:
        stage = self.arrays[op.result] = self.arrays[op.body.block.args[0]] = self.arrays[op.source]
        assert isinstance(stage, Stage)
        stage.range = FULL[stage.element]
        generator, end = self._read_body(op.body.block, stage)
        value, *indices = (self.values[operand] for operand in end.operands)
        old = (safe_load if "error" in end.properties else load)(stage, indices)
        value = select(generator.condition, value, old)
        stage.definitions.append(Definition(tuple(generator.loops), old.args, value, op))
        return stage

    def _finished(self, op: image.UpdateOp, stage: Stage) -> Stage:
        """After its last update, a stage may prove to stay within a range."""
        if self.fallible or any(isinstance(use.operation, image.UpdateOp) for use in op.result.uses):
            return stage
        bounded = self.arrays[op.result] = with_kept_range(stage)
        self.made.update((definition.op, bounded) for definition in stage.definitions if definition.op)
        return bounded

    def _read_repeat(self, op: hpvm.RepeatOp, steps: list[Step]) -> Repeat:
        block = op.body.block
        count = self.values[op.count]
        round = self.values[block.args[0]] = index("round", ZERO, const(max(count.range.hi - 1, 0)))
        initial = [self._export(array, steps, overwritten=True) for array in op.initial]
        for stage, *arrays in zip(initial, block.args[1:], op.final, strict=True):
            for array, when in zip(arrays, ("current", "final"), strict=True):
                names = (use.operation.label.data for use in array.uses if isinstance(use.operation, image.ShapedOp))
                label = self._labels.new(f"{labels.original(min(names, default=stage.label))}.{when}")
                self.arrays[array] = Grid(label, stage.element, FULL[stage.element], stage.extents)
        body: list[Step] = []
        self._read_steps(block, body)
        end = block.last_op
        assert isinstance(end, hpvm.NextOp)
        carried = [
            Carried(first, self.arrays[current], self._export(next, body), self.arrays[final])
            for first, current, next, final in zip(initial, block.args[1:], end.carried, op.final, strict=True)
        ]
        return Repeat(round, count, self.values[op.condition], carried, body, self.values[end.condition])

    def _export(self, value: SSAValue, steps: list[Step], overwritten: bool = False) -> Stage:
        """A stage among the steps that can be computed straight into other storage: this array, or else a copy."""
        array = self.arrays[value]
        shared = overwritten and not (value.has_one_use() and not isinstance(value.owner, image.ShapedOp))
        if not isinstance(array, Stage) or array.exported or shared or array not in steps:
            array = copy_of(array, self._labels.new(f"{array.label}.copy"))
            steps.append(array)
        array.exported = True
        return array

    def _read_body(self, block: Block, updated: Stage | None = None) -> tuple[Generator, Operation]:
        generator, (*ops, end) = Generator(), block.ops
        for op in ops:
            if isinstance(op, image.RangeOp):
                self._read_range(op, generator, updated)
            elif isinstance(op, image.FilterOp):
                generator.condition = apply("and", generator.condition, self.values[op.condition])
            else:
                self._read_value(op)
        self.fallible |= "error" in end.properties
        return generator, end

    def _read_range(self, op: image.RangeOp, generator: Generator, updated: Stage | None) -> None:
        def captured(value: Expr) -> Expr:
            """What is read of the stage before the loop changes it, held as the counter of a loop of one round."""
            if updated not in value.arrays:
                return value
            generator.loops.append(index("held", value, value))
            return generator.loops[-1]

        start, stop, step = (self.values[operand] for operand in op.operands)
        if stop.arrays or start.arrays or updated in generator.condition.arrays:
            # The filter may be what keeps the loop short, or may no longer hold once the loop has begun.
            stop, generator.condition = select(generator.condition, stop, start), TRUE
        label = labels.counter_name(op.result)
        if step is ONE:
            if start.range.magnitude < _ENDLESS and stop.range.magnitude > 2 * _ENDLESS:
                stop = clamp(stop, -_ENDLESS, 2 * _ENDLESS)  # which keeps arithmetic on the counter from overflowing
            counter = self.values[op.result] = index(label, start, stop - 1)
        else:
            start, step = captured(start), captured(step)
            distance = select(apply("lt", step, 0), start - stop, stop - start)
            counter = index(label, ZERO, select(apply("eq", step, 0), -1, floordiv(distance - 1, apply("abs", step))))
            self.values[op.result] = start + step * counter
        self.counters[op] = counter
        generator.loops.append(counter)
        self.fallible |= op.error is not None

    def _read_value(self, op: Operation) -> None:
        match op:
            case image.ScalarOp():
                value = apply(op.OPERATION.name, *(self.values[operand] for operand in op.operands))
            case image.ReadOp():
                value = self._read_element(op)
            case image.ReduceOp():
                self._note_window_sizes(value := self._read_reduction(op))
            case _ if op.results and (number := constant_of(op.results[0])) is not None:
                element = image.ELEMENTS[op.results[0].type]
                value = const(bool(number) if element is BOOL else number, element)
            case _:
                raise Error(f"expected `image` ops alone, found `{op.name}`: run `hpvm-merge-nodes` first")
        self.values[op.results[0]] = value
        self.fallible |= "error" in op.properties

    def locate(self, op: image.ReadOp) -> tuple[Expr, ...]:
        """The safe indices at which a read finds its element."""
        array, indices = self.arrays[op.array], [self.values[i] for i in op.indices]
        if array.extents is None or (op.border is None and op.error is None):
            return tuple(indices)
        return bordered_place(array, indices, op.border or Border.clamp)

    def _read_element(self, op: image.ReadOp) -> Expr:
        array = self.arrays[op.array]
        if op.fill is None or array.extents is None:
            return load(array, self.locate(op))
        return with_border(array, [self.values[i] for i in op.indices], Border.constant, self.values[op.fill])

    def _note_window_sizes(self, reduce: Expr) -> None:
        """A kernel, which an offset indexes while it slides over another array, is likely to be small."""
        for offset in reduce.args[2:] if reduce.op == "reduce" else ():
            slid = slid_arrays(reduce, offset)
            kernels = (array for array in reduce.arrays if slid and isinstance(array, Input) and array not in slid)
            images = {size for array in slid if isinstance(array, Grid) for size in array.extents or ()}
            for size in {size for kernel in kernels for size in kernel.extents or ()} - images:
                if size in self.pipeline.sizes and size in postorder(offset.args):
                    self.pipeline.estimates.setdefault(size, const(_TYPICAL_WINDOW))

    def _read_reduction(self, op: image.ReduceOp) -> Expr:
        generator, end = self._read_body(op.body.block)
        kind, term = op.reduction.value, self.values[end.operands[0]]
        if op.reduction in (Reduction.argmin, Reduction.argmax):
            found = reduction(kind, term, generator.loops, generator.condition)
            loop = next(inner for inner in op.body.ops if isinstance(inner, image.RangeOp))
            step = self.values[loop.step]
            return found if step is ONE else self.values[loop.start] + step * found
        if op.reduction is Reduction.median:
            return reduction(kind, term, generator.loops, generator.condition)
        if op.reduction in (Reduction.any, Reduction.all):
            wanted = apply("and", generator.condition, term if op.reduction is Reduction.any else apply("not", term))
            return apply("ne" if op.reduction is Reduction.any else "eq", exists(wanted, generator.loops), 0)
        if self.strict and term.type.is_float and op.reduction in (Reduction.sum, Reduction.prod):
            kind = f"ordered_{kind}"
        return reduction(kind, select(generator.condition, term, neutral(kind, term)), generator.loops)
