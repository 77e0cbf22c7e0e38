"""Separates the question of whether a call fails from the values that it computes."""

from collections.abc import Iterable, Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.analysis.algebra import all_of, any_of, apply, maximum, reduction, replace, rewrite, select
from lamina.analysis.doubts import Doubts, given_positive, positive_stand_ins
from lamina.analysis.expr import FALSE, TRUE, ZERO, Array, Expr, const, index, load
from lamina.analysis.ranges import Range
from lamina.analysis.reader import Reader, exists, greatest_code, inside
from lamina.analysis.stages import Check, Grid, Repeat, Stage, Step, new_stage
from lamina.dialects import facts, hpvm, image
from lamina.dialects.image import Reduction
from lamina.errors import Error
from lamina.passes.image.faults import NO_FAULT, Fault, detach, guarded, raised, twin_of
from lamina.passes.image.writer import write_pipeline
from lamina.scalars import BOOL, I64


class CheckReadsPass(ModulePass):
    """Takes stages whose reads, stores and reductions can fail, and leaves ones that cannot, and assertions.

    Every access is clamped, so later passes may compute any value at any point. Beside each value goes its fault: zero,
    or one plus the error that computing it would meet. Faults pass through conditionals and stages, and are asserted
    to be zero where a value is needed. Bounds inference removes most, and puts the rest behind a test of the sizes.
    """

    name = "image-check-reads"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        reader = Reader(op)
        _Checker(reader, facts.get(op, facts.ERRORS, [])).check()
        write_pipeline(op, reader.pipeline)


class _Checker:
    def __init__(self, reader: Reader, messages: Sequence[str]) -> None:
        self.reader, self.values, self.messages = reader, reader.values, messages
        self.doubts = Doubts(reader)
        self.faults: dict[SSAValue, Fault] = {}
        self.shadows: dict[Array, tuple[Sequence[Expr], Fault]] = {}  # an array's axes, and its fault there
        self.updates: dict[Stage, list[tuple[Fault, Fault]]] = {}  # each one's faults of control and of value
        self.steps: list[Step] = []
        self.place = 0  # in `steps`, where the next new one goes
        self.made: set[Stage] = set()
        self.seldom_runs = True  # every check over many points is behind a test of the sizes

    def check(self) -> None:
        pipeline = self.reader.pipeline
        self.check_block(self.reader.function.body.block, pipeline.steps)
        if self.made and self.seldom_runs:
            detach(pipeline, self.made)

    def doubt(self, errors: Iterable[int]) -> Expr:
        doubt = self.doubts.about(errors)
        self.seldom_runs &= doubt is not TRUE
        return doubt

    def of(self, values: Iterable[SSAValue]) -> Fault:
        fault = NO_FAULT
        for value in values:
            fault |= self.faults.get(value, NO_FAULT)
        return fault

    def insert(self, step: Step) -> None:
        self.steps.insert(self.place, step)
        self.place += 1
        if isinstance(step, Stage):
            self.made.add(step)

    def check_block(self, block: Block, steps: list[Step]) -> None:
        for op in block.ops:
            step = self.reader.made.get(op)
            if step or op is block.last_op:
                self.steps, self.place = steps, steps.index(step) + isinstance(step, Stage) if step else len(steps)
            if isinstance(step, Stage):
                self.check_definition(step, op)
            elif step or op is block.last_op:
                self.require(self.of(op.operands))
                for array in (self.reader.arrays[v] for v in op.operands if v in self.reader.arrays):
                    self.require_whole(array)
                if isinstance(step, Repeat):
                    assert isinstance(op, hpvm.RepeatOp)
                    self.check_block(op.body.block, step.steps)
            else:
                self.check_value(op)

    def require(self, fault: Fault) -> None:
        """Fails the call, at the current place, if the fault is not zero."""
        if fault.errors:
            status = new_stage("status", (), fault.code)
            self.insert(status)
            for error in sorted(fault.errors):
                self.insert(Check(apply("ne", load(status, ()), error + 1), error))

    def require_whole(self, array: Grid) -> None:
        if array in self.shadows and array.extents is not None:
            loops = [index("i", ZERO, extent - 1) for extent in array.extents]
            self.require_over(self.shadow(array, loops), loops)

    def require_over(self, fault: Fault, loops: Sequence[Expr]) -> None:
        """Requires a fault to be zero at every point of the loops, which run only at sizes that leave a doubt."""
        if not fault.errors:
            return
        self.refuse_if_certain(fault, loops)
        if loops and loops[0] in fault.code.free:
            code, *loops = guarded([fault.code, *loops], loops[0], self.doubt(fault.errors))
            fault = Fault(code, fault.errors)
        self.require(fault.map(lambda code: greatest_code(code, loops)))

    def refuse_if_certain(self, fault: Fault, loops: Sequence[Expr]) -> None:
        """A fault at the first or the last point, whatever the data and at every size but 0, is a compile error."""
        if self.steps is not self.reader.pipeline.steps:
            return
        nonempty = positive_stand_ins(self.reader.pipeline.sizes)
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

    def shadow(self, array: Array, indices: Sequence[Expr]) -> Fault:
        axes, fault = self.shadows.get(array, ((), NO_FAULT))
        return fault.map(lambda code: replace([code], dict(zip(axes, indices, strict=True)))[0])

    def check_definition(self, stage: Stage, op: Operation) -> None:
        block = op.regions[0].block
        assert block.last_op
        if isinstance(op, image.UpdateOp):
            self.check_update(stage, op)
            return
        for inner in list(block.ops)[:-1]:
            self.check_value(inner)
        positive = self.doubts.positive.get(stage, frozenset())
        fault = self.of(block.last_op.operands).map(lambda code: given_positive([code], positive)[0])
        if fault.errors and len(stage.definitions) == 1 and not fault.code.free.isdisjoint(stage.axes):
            shadow = new_stage(f"{stage.label}.fault", stage.axes, fault.code, stage.extents)
            self.insert(shadow)
            fault = Fault(load(shadow, stage.axes), fault.errors)
        self.shadows[stage] = stage.axes, fault

    def check_update(self, stage: Stage, op: image.UpdateOp) -> None:
        """While the stage is being updated, a load from `pending` stands for the faults of its own elements."""
        if stage not in self.updates:
            self.updates[stage] = []
            pending = Array("pending", I64, Range(0, len(self.messages)))
            self.shadows[pending] = self.shadows[stage]
            self.shadows[stage] = stage.axes, Fault(load(pending, stage.axes), frozenset([-1]))
        store = op.body.block.last_op
        assert isinstance(store, image.StoreOp) and stage.extents is not None
        condition, loops, control = TRUE, list[Expr](), NO_FAULT
        for inner in op.body.ops:
            here = self.of(inner.operands[1:] if inner is store else inner.operands) | self.own_fault(inner)
            if not isinstance(inner, image.RangeOp | image.FilterOp | image.StoreOp):
                self.check_value(inner)
                continue
            here = here.where(condition)
            if any(a is stage or a.label == "pending" for expr in (here.code, *loops) for a in expr.arrays):
                control |= here
            else:
                self.require_over(here, loops)
            if isinstance(inner, image.RangeOp):
                loops.append(self.reader.counters[inner])
            elif isinstance(inner, image.FilterOp):
                condition = apply("and", condition, self.values[inner.condition])
        definition = stage.definitions[1 + len(self.updates[stage])]
        kept = self.shadow(stage, definition.indices).where(apply("not", condition))
        self.updates[stage].append((control, self.of([store.value]).where(condition) | kept))
        if definition is stage.definitions[-1]:
            self.finish_updates(stage)

    def finish_updates(self, stage: Stage) -> None:
        pending = self.shadows.pop(stage)[1].code.data
        initial = self.shadows.pop(pending)[1]
        faults = [initial, *(fault for pair in self.updates[stage] for fault in pair)]
        codes = rewrite([f.code for f in faults], lambda e: ZERO if e.op == "load" and e.data is pending else e)
        if errors := frozenset(e for f, code in zip(faults, codes, strict=True) if code is not ZERO for e in f.errors):
            twin = twin_of(stage, pending, initial, self.updates[stage], self.doubt(errors - {-1}))
            self.insert(twin)
            status, faults = (
                apply("to_i64", load(twin, (const(k), *at)))
                for k, at in enumerate(([ZERO] * len(stage.axes), stage.axes))
            )
            self.require(Fault(status, errors - {-1}))
            self.shadows[stage] = stage.axes, Fault(maximum(faults, 0), errors - {-1})

    def own_fault(self, op: Operation) -> Fault:
        """What an op itself can fail by, but for an empty reduction."""
        if not isinstance(op, image.ReadOp | image.StoreOp | image.RangeOp) or op.error is None:
            return NO_FAULT
        error = op.error.value.data
        if isinstance(op, image.RangeOp):
            return raised(error, apply("eq", self.values[op.step], 0))
        if self.doubts.at(op) is FALSE:
            return NO_FAULT
        extents = self.doubts.array_of(op).extents or ()
        if isinstance(op, image.ReadOp) and op.border:
            return raised(error, any_of(apply("eq", extent, 0) for extent in extents))
        return raised(error, apply("not", inside([self.values[i] for i in op.indices], extents)))

    def check_value(self, op: Operation) -> None:
        if isinstance(op, image.ScalarOp) and op.OPERATION.name == "select":
            condition, (test, chosen, otherwise) = self.values[op.operands[0]], (self.of([v]) for v in op.operands)
            fault = test | chosen.where(condition) | otherwise.where(apply("not", condition))
        elif isinstance(op, image.ReadOp):
            array = self.reader.arrays[op.array]
            element = self.shadow(array, self.reader.locate(op))
            if op.fill and array.extents is not None:
                within = inside([self.values[i] for i in op.indices], array.extents)
                element = element.where(within) | self.of([op.fill]).where(apply("not", within))
            fault = self.of(op.indices) | self.own_fault(op) | element
        elif isinstance(op, image.ReduceOp):
            fault = self.check_reduction(op)
        else:
            fault = self.of(op.operands)
        if fault.errors:
            self.faults[op.results[0]] = fault

    def check_reduction(self, op: image.ReduceOp) -> Fault:
        *body, end = op.body.ops
        control = [inner for inner in body if isinstance(inner, image.RangeOp | image.FilterOp)]
        for inner in body:
            if not isinstance(inner, image.RangeOp | image.FilterOp):
                self.check_value(inner)
        term, fault, has_term = self.values[end.operands[0]], self.of(end.operands), TRUE
        decided = term if op.reduction is Reduction.any else apply("not", term) if term.type is BOOL else FALSE
        for inner in reversed(control):
            if isinstance(inner, image.FilterOp):
                passes = self.values[inner.condition]
                fault, has_term, decided = fault.where(passes), all_of([passes, has_term]), all_of([passes, decided])
            else:
                loop = self.reader.counters[inner]
                if decided is not FALSE:
                    first = reduction("min", select(decided, loop, loop.args[1]), [loop])
                    fault = fault.where(apply("le", loop, first))
                fault = fault.map(lambda code, loop=loop: greatest_code(code, [loop]))
                has_term, decided = (apply("ne", exists(test, [loop]), 0) for test in (has_term, decided))
            fault |= self.of(inner.operands) | self.own_fault(inner)
        return fault | raised(op.error.value.data, apply("not", has_term)) if op.error is not None else fault
