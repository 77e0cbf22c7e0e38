"""The pass that leaves the `image` level."""

from typing import TypeVar

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.ir import Block, Region

from lamina.analysis.contraction import contracted
from lamina.analysis.expr import Expr, symbol
from lamina.analysis.reader import entry_function, read_pipeline
from lamina.analysis.schedule.boxes import root_boxes
from lamina.analysis.schedule.replay import replay
from lamina.analysis.stages import Grid, Pipeline, Table, Weights
from lamina.analysis.typical import Typical, typical_definitions
from lamina.dialects import facts
from lamina.passes import ops
from lamina.passes.image.lowering.grids import GridNests
from lamina.passes.image.lowering.kernels import link_kernels
from lamina.passes.image.lowering.loop_code import LoopCode
from lamina.passes.image.lowering.nests import Nests
from lamina.passes.image.lowering.operands import Operands
from lamina.passes.image.lowering.steps import Steps
from lamina.passes.image.lowering.tasks import Tasks
from lamina.passes.image.rewriting import ReadingPass
from lamina.scalars import I64

_Code = TypeVar("_Code", bound=LoopCode)


class ImageToAffinePass(ReadingPass):
    """Takes checked stages with their schedules, and leaves scalar loops over buffers.

    It infers each stage's box, applies the schedule and partitions borders. Loops whose rounds are independent are
    marked for vectors and threads. The function takes the arguments that `lamina.signature` describes.
    """

    name = "image-to-affine"

    def resume(self, module: ModuleOp, pipeline: Pipeline | None) -> None:
        lower_to_affine(module, LoopCode, pipeline)


def lower_to_affine(module: ModuleOp, kind: type[_Code], pipeline: Pipeline | None = None) -> _Code:
    """Has a `LoopCode` of that kind write the new function, and gives it."""
    old, block = entry_function(module), Block()
    code = kind(block, facts.target(module).has_fma and not facts.get(module, facts.STRICT_FP, False))
    module.body.block.add_op(_function(module, pipeline or read_pipeline(module), block, code))
    module.body.block.erase_op(old)
    module.attributes.pop(facts.ERRORS, None)
    facts.put(module, facts.LEVEL, "affine")
    return code


def _function(module: ModuleOp, pipeline: Pipeline, block: Block, code: LoopCode) -> func.FuncOp:
    for stage in pipeline.stages if code.fuses else ():
        stage.definitions = list(map(contracted, stage.definitions))
    given = (array for array in (*pipeline.arguments, *pipeline.outputs) if isinstance(array, Grid))
    code.note_extents(extent for array in given for extent in array.extents or ())
    schedule, threads = replay(pipeline, pipeline.directives), symbol("threads", I64)
    (boxes, footprints), tasks = root_boxes(schedule), Tasks(schedule, threads, typical_definitions(pipeline))
    has_short_rows = not facts.target(module).device and not facts.get(module, facts.FINAL, False)
    nests = (GridNests if pipeline.device else Nests)(code, schedule, boxes, tasks, Typical(pipeline), has_short_rows)
    steps = Steps(nests, link_kernels(module), facts.get(module, facts.ERRORS, []))

    signature, operands = facts.signature(module), Operands(module, block, code)
    for parameter, argument in zip(signature.parameters, pipeline.arguments, strict=False):
        if isinstance(argument, Expr):
            operands.scalar(argument)
        else:
            operands.array(parameter, argument)
    for parameter, output in zip(signature.outputs, pipeline.outputs, strict=True):
        operands.array(parameter, output)
    for scalar in (*pipeline.sizes, threads):
        operands.scalar(scalar)
    for table in (array for array in footprints.loads if isinstance(array, Table | Weights)):
        operands.table(table)

    copies = [output for output in pipeline.outputs if steps.compute_in_place(output)]
    steps.write([step for step in pipeline.steps if step not in copies])
    code.add(func.ReturnOp())
    marks = ArrayAttr(operands.argument_facts)
    function = func.FuncOp(signature.name, (block.arg_types, ()), Region(block), arg_attrs=marks)
    ops.erase_unused(function)
    return function
