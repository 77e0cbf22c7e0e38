"""The pass that leaves the `image` level."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar, cast

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import (
    AnyDenseElement,
    ArrayAttr,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    UnitAttr,
    i1,
    i64,
)
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.passes import ModulePass

from lamina.analysis.algebra import apply
from lamina.analysis.contraction import contracted
from lamina.analysis.cost import Typical, typical_definitions
from lamina.analysis.expr import ONE, ZERO, Array, Expr, symbol, variable
from lamina.analysis.ranges import FULL, Range
from lamina.analysis.reader import entry_function, read_pipeline
from lamina.analysis.schedule.boxes import root_boxes
from lamina.analysis.schedule.replay import replay
from lamina.analysis.stages import Check, Grid, Launch, Pipeline, Repeat, Stage, Step, Table, Weights, control_of, walk
from lamina.dialects import blobs, facts
from lamina.passes import ops
from lamina.passes.image.lowering import arena
from lamina.passes.image.lowering.buffers import Buffer, Layout, borrowed
from lamina.passes.image.lowering.grids import GridNests
from lamina.passes.image.lowering.kernels import link_kernels, write_launch
from lamina.passes.image.lowering.loop_code import LoopCode
from lamina.passes.image.lowering.nests import Nests
from lamina.passes.image.lowering.tasks import Tasks
from lamina.scalars import BOOL, I64, Element
from lamina.signature import Parameter

_Code = TypeVar("_Code", bound=LoopCode)


class ImageToAffinePass(ModulePass):
    """Takes checked stages with their schedules, and leaves scalar loops over buffers.

    It infers each stage's box, applies the schedule and partitions borders. Loops whose rounds are independent are
    marked for vectors and threads. The function takes the arguments that `lamina.signature` describes.
    """

    name = "image-to-affine"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lower_to_affine(op, LoopCode)


def lower_to_affine(module: ModuleOp, kind: type[_Code]) -> _Code:
    """Has a `LoopCode` of that kind write the new function, and gives it."""
    old, block = entry_function(module), Block()
    code = kind(block, facts.target(module).has_fma and not facts.get(module, facts.STRICT_FP, False))
    module.body.block.add_op(_Lowering(module, read_pipeline(module), block, code).function())
    module.body.block.erase_op(old)
    module.attributes.pop(facts.ERRORS, None)
    facts.put(module, facts.LEVEL, "affine")
    return code


class _Lowering:
    def __init__(self, module: ModuleOp, pipeline: Pipeline, block: Block, code: LoopCode) -> None:
        self.module, self.pipeline, self.block, self.code = module, pipeline, block, code
        self.messages: list[str] = facts.get(module, facts.ERRORS, [])
        self.globals: set[str] = set()
        self.argument_facts: list[DictionaryAttr] = []
        for stage in pipeline.stages if code.fuses else ():
            stage.definitions = list(map(contracted, stage.definitions))
        self.schedule = replay(pipeline, pipeline.directives)
        self.boxes, self.footprints = root_boxes(self.schedule)
        self.kernels = link_kernels(module)
        self.launched = {array for step, _ in walk(pipeline.steps) if isinstance(step, Launch) for array in step.arrays}
        self.threads = symbol("threads", I64)
        tasks = Tasks(self.schedule, self.threads, typical_definitions(pipeline))
        self.nests = (GridNests if pipeline.device else Nests)(
            code, self.schedule, self.boxes, tasks, Typical(pipeline)
        )

    def function(self) -> func.FuncOp:
        signature, arguments = facts.signature(self.module), self.pipeline.arguments
        for parameter, argument in zip(signature.parameters, arguments, strict=False):
            if isinstance(argument, Expr):
                self.scalar_argument(argument)
            else:
                self.array_argument(parameter, argument)
        for parameter, output in zip(signature.outputs, self.pipeline.outputs, strict=True):
            self.array_argument(parameter, output)
        copies = [output for output in self.pipeline.outputs if self.compute_in_place(output)]
        for scalar in (*self.pipeline.sizes, self.threads):
            self.scalar_argument(scalar)
        for table in (array for array in self.footprints.loads if isinstance(array, Table | Weights)):
            self.table(table)
        self.write_steps([step for step in self.pipeline.steps if step not in copies])
        self.code.add(func.ReturnOp())
        types = (self.block.arg_types, ())
        function = func.FuncOp(signature.name, types, Region(self.block), arg_attrs=ArrayAttr(self.argument_facts))
        ops.erase_unused(function)
        return function

    def argument(self, label: str, type: Attribute, known: Range | None = None) -> SSAValue:
        value = self.block.insert_arg(type, len(self.block.args))
        ops.name_after(value, label)
        self.argument_facts.append(DictionaryAttr({facts.RANGE: facts.to_attribute(known[:2])} if known else {}))
        return value

    def scalar_argument(self, scalar: Expr) -> None:
        known = scalar.range if scalar.type is I64 and scalar.range != FULL[I64] else None
        value = self.argument(scalar.data.label, i64 if scalar.type is BOOL else ops.TYPES[scalar.type], known)
        self.code.bind(scalar, self.code.widen(value, BOOL, scalar.range) if scalar.type is BOOL else value)

    def array_argument(self, parameter: Parameter, array: Grid | None) -> None:
        strides = [symbol(f"{parameter.name}.stride", I64) for _ in range(parameter.strided_axes)]
        layout = borrowed(parameter.element, (array and array.extents) or (), strides)
        layout = layout if array else replace(layout, size=None)  # one that nothing reads may have any size
        buffer = Buffer(self.argument(parameter.name, layout.type), layout)
        for stride in strides:
            self.scalar_argument(stride)
        if array:
            self.code.buffers[array] = buffer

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

    def table(self, table: Table | Weights) -> None:
        layout = borrowed(table.element, table.extents or (), ())
        name = f"weights.{table.blob}" if isinstance(table, Weights) else f"table.{len(self.module.body.block.ops)}"
        if name not in self.globals:
            properties = {"sym_name": StringAttr(name), "sym_visibility": StringAttr("private"), "constant": UnitAttr()}
            self.module.body.block.add_op(made := ops.create("memref.global", [], type=layout.type, **properties))
            self.globals.add(name)
            if isinstance(table, Weights):
                made.attributes[blobs.BLOB] = StringAttr(table.blob)
            else:
                tensor = TensorType(cast(AnyDenseElement, layout.type.element_type), layout.type.get_shape())
                made.properties["initial_value"] = DenseIntOrFPElementsAttr(tensor, BytesAttr(table.values.data.data))
        memref = self.code.add(ops.create("memref.get_global", [], layout.type, name=SymbolRefAttr(name))).results[0]
        self.code.buffers[table] = Buffer(memref, layout)

    def lend_arena(self, steps: Sequence[Step], last_reader: Mapping[Array, Step | None]) -> Buffer | None:
        """Gives kernels' results their places in one allocation. A device's runtime pools its buffers instead."""
        code = self.code
        if facts.target(self.module).device:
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

    def write_steps(self, steps: Sequence[Step], still_needed: Sequence[Expr] = ()) -> None:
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
                owned = [a for a in owned if all(a is not c.initial for c in step.carried)] + [
                    c.final for c in step.carried
                ]
            elif isinstance(step, Launch):
                write_launch(code, step, self.kernels[step.kernel], self.threads)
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
                arrays.update(*(expr.arrays for expr in control_of(inner)))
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
            self.write_steps(repeat.steps, [repeat.next_condition])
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
