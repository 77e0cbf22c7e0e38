"""Adds the steps that fail a call where a fault is not zero."""

from collections.abc import Iterable, Sequence

from lamina.analysis.algebra import apply, redirected, replace, rewrite
from lamina.analysis.doubts import Doubts, positive_stand_ins
from lamina.analysis.expr import TRUE, Array, Expr, load
from lamina.analysis.reductions import greatest_code
from lamina.analysis.stages import Check, Pipeline, Stage, Step, new_stage, walk
from lamina.dialects.labels import STATUS
from lamina.errors import Error
from lamina.passes.image.checking.faults import Fault, guarded


class Assertions:
    def __init__(self, pipeline: Pipeline, doubts: Doubts, messages: Sequence[str]) -> None:
        self.pipeline, self.doubts, self.messages = pipeline, doubts, messages
        self.steps, self.place = pipeline.steps, 0  # where the next new step goes
        self.made: set[Stage] = set()
        self.seldom_run: set[Stage] = set()  # those of them whose long loops are behind a test of the sizes

    def insert(self, step: Step, errors: Iterable[int]) -> None:
        self.steps.insert(self.place, step)
        self.place += 1
        if isinstance(step, Stage):
            self.made.add(step)
            self.seldom_run.update([step] * (self.doubts.about(errors) is not TRUE))

    def require(self, fault: Fault) -> None:
        """Fails the call, at the current place, if the fault is not zero."""
        if fault.errors:
            status = new_stage(STATUS, (), fault.code)
            self.insert(status, fault.errors)
            for error in sorted(fault.errors):
                self.insert(Check(apply("ne", load(status, ()), error + 1), error), [error])

    def require_over(self, fault: Fault, loops: Sequence[Expr]) -> None:
        """Requires a fault to be zero at every point of the loops, which run only at sizes that leave a doubt."""
        if not fault.errors:
            return
        self.refuse_if_certain(fault, loops)
        if loops and loops[0] in fault.code.free:
            code, *loops = guarded([fault.code, *loops], loops[0], self.doubts.about(fault.errors))
            fault = Fault(code, fault.errors)
        self.require(fault.map(lambda code: greatest_code(code, loops)))

    def refuse_if_certain(self, fault: Fault, loops: Sequence[Expr]) -> None:
        """A fault at the first or the last point, whatever the data and at every size but 0, is a compile error."""
        if self.steps is not self.pipeline.steps:
            return
        nonempty = positive_stand_ins(self.pipeline.sizes)
        for end in (0, 1):
            code, *rest = replace([self.unfolded(fault.code), *loops], nonempty)
            while rest and apply("le", *rest[0].args) is TRUE:
                code, *rest = replace([code, *rest[1:]], {rest[0]: rest[0].args[end]})
            if not rest and code.is_constant and code.data:
                raise Error(self.messages[code.data - 1])

    def unfolded(self, code: Expr, depth: int = 3) -> Expr:
        """The code with the nearest fault stages written out."""

        def rule(expr: Expr) -> Expr:
            stage = expr.data
            if expr.op == "load" and isinstance(stage, Stage) and stage in self.made and not stage.is_whole:
                value = self.unfolded(stage.definitions[0].value, depth - 1)
                return replace([value], dict(zip(stage.axes, expr.args, strict=True)))[0]
            return expr

        return rewrite([code], rule)[0] if depth else code

    def detach(self) -> None:
        """Gives checks that seldom run their own copies of what they read, so that they stop no stage from fusing."""
        copies: dict[Array, Stage] = {}

        for stage, steps in walk(self.pipeline.steps) if self.seldom_run else ():
            if isinstance(stage, Stage) and stage in self.seldom_run:
                stage.definitions = [each.with_exprs(redirected(each.exprs, copies)) for each in stage.definitions]
            elif isinstance(stage, Stage) and stage not in self.made and _is_local(stage):
                (value,) = redirected([stage.definitions[0].value], copies)
                copies[stage] = new_stage(f"{stage.label}.checked", stage.axes, value, stage.extents, stage.element)
                steps.insert(steps.index(stage) + 1, copies[stage])


def _is_local(stage: Stage) -> bool:
    """Whether a few of its points need only a few of its producers'. Copying any other repeats all their work."""
    if not stage.axes or stage.is_whole:
        return False
    indices = (i for read in stage.definitions[0].loads for i in read.args if i.free.isdisjoint(stage.axes))
    return all(end.is_constant for i in indices for loop in i.free for end in loop.args)
