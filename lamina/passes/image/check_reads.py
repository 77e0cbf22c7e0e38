"""Separates the question of whether a call fails from the values that it computes."""

from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from lamina.analysis.doubts import Doubts, given_positive
from lamina.analysis.expr import ZERO, index, load
from lamina.analysis.reader import Reader
from lamina.analysis.stages import Repeat, Stage, Step, new_stage
from lamina.dialects import facts, image
from lamina.passes.image.checking.assertions import Assertions
from lamina.passes.image.checking.faults import Fault, Faults
from lamina.passes.image.checking.updates import Updates
from lamina.passes.image.writer import write_pipeline


class CheckReadsPass(ModulePass):
    """Takes stages whose reads, stores and reductions can fail, and leaves ones that cannot, and assertions.

    Every access is clamped, so later passes may compute any value at any point. Beside each value goes its fault: zero,
    or one plus the error that computing it would meet. Faults pass through conditionals and stages, and are asserted
    to be zero where a value is needed. Bounds inference removes most, and puts the rest behind a test of the sizes.
    """

    name = "image-check-reads"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        reader = Reader(op)
        checker = _Checker(reader, facts.get(op, facts.ERRORS, []))
        checker.check_block(reader.function.body.block, reader.pipeline.steps)
        checker.assertions.detach()
        write_pipeline(op, reader.pipeline)


class _Checker:
    def __init__(self, reader: Reader, messages: Sequence[str]) -> None:
        self.reader, self.doubts = reader, Doubts(reader)
        self.kinds = [Faults(reader, self.doubts, by_sizes) for by_sizes in (True, False)]
        self.assertions = Assertions(reader.pipeline, self.doubts, messages)
        self.updates: dict[Stage, list[Updates]] = {}

    def check_block(self, block: Block, steps: list[Step]) -> None:
        """The checks of a stage follow it, and those of any other step, or of the block's end, come before."""
        for op in block.ops:
            step = self.reader.made.get(op)
            if not step and op is not block.last_op:
                for faults in self.kinds:
                    faults.check_value(op)
                continue
            self.assertions.steps = steps
            self.assertions.place = steps.index(step) + isinstance(step, Stage) if step else len(steps)
            if not isinstance(step, Stage):
                for faults in self.kinds:
                    self.require_operands(faults, op)
                if isinstance(step, Repeat):
                    self.check_block(op.regions[0].block, step.steps)
            elif isinstance(op, image.UpdateOp):
                if step not in self.updates:
                    self.updates[step] = [Updates(step, faults, self.assertions) for faults in self.kinds]
                for updates in self.updates[step]:
                    updates.check(op)
            else:
                for faults in self.kinds:
                    self.check_stage(faults, step, op.regions[0].block)

    def require_operands(self, faults: Faults, op: Operation) -> None:
        self.assertions.require(faults.of(op.operands))
        for array in (self.reader.arrays[value] for value in op.operands if value in self.reader.arrays):
            loops = [index("i", ZERO, extent - 1) for extent in array.extents or ()]
            self.assertions.require_over(faults.shadow(array, loops), loops)

    def check_stage(self, faults: Faults, stage: Stage, body: Block) -> None:
        """A fault that differs from point to point becomes a stage of its own."""
        *values, end = body.ops
        for op in values:
            faults.check_value(op)
        positive = self.doubts.positive.get(stage, frozenset())
        fault = faults.of(end.operands).map(lambda code: given_positive([code], positive)[0])
        if len(stage.definitions) == 1 and not fault.code.free.isdisjoint(stage.axes):
            shadow = new_stage(f"{stage.label}.fault", stage.axes, fault.code, stage.extents)
            self.assertions.insert(shadow, fault.errors)
            fault = Fault(load(shadow, stage.axes), fault.errors)
        faults.shadows[stage] = stage.axes, fault
