"""Follows faults through the updates of a stage, which may overwrite them, pass them on or fail themselves."""

from collections.abc import Sequence

from lamina.analysis.algebra import apply, maximum, rewrite, select
from lamina.analysis.expr import TRUE, ZERO, Array, Expr, const, load
from lamina.analysis.ranges import FULL, Range
from lamina.analysis.stages import Definition, Stage, new_axes, new_stage
from lamina.dialects import image
from lamina.passes.image.checking.assertions import Assertions
from lamina.passes.image.checking.faults import NO_FAULT, Fault, Faults, guarded
from lamina.scalars import BOOL, I64

_INHERITED = -1  # in the place of an error: whichever the stage's own elements have
_STATUS, _FAULTS, _VALUES = range(3)  # the planes of a twin


class Updates:
    """Those of one stage. Until the last, a load from `pending` stands for the fault of one of its elements."""

    def __init__(self, stage: Stage, faults: Faults, assertions: Assertions) -> None:
        self.stage, self.faults, self.assertions = stage, faults, assertions
        self.pending = Array("pending", I64, Range(0, len(assertions.messages)))
        self.initial = faults.shadow(stage, stage.axes)
        self.met: list[tuple[Fault, Fault]] = []  # each update's fault of control, and that of the element it stores
        faults.shadows[stage] = stage.axes, Fault(load(self.pending, stage.axes), frozenset([_INHERITED]))

    def check(self, op: image.UpdateOp) -> None:
        """A fault of control that does not depend on the stage is asserted at once."""
        stage, faults, store = self.stage, self.faults, op.body.block.last_op
        assert isinstance(store, image.StoreOp)
        condition, loops, control = TRUE, list[Expr](), NO_FAULT
        for inner in op.body.ops:
            if not isinstance(inner, image.RangeOp | image.FilterOp | image.StoreOp):
                faults.check_value(inner)
                continue
            here = faults.of(store.indices if inner is store else inner.operands) | faults.own_fault(inner)
            here = here.where(condition)
            if any(stage in expr.arrays or self.pending in expr.arrays for expr in (here.code, *loops)):
                control |= here
            else:
                self.assertions.require_over(here, loops)
            if isinstance(inner, image.RangeOp):
                loops.append(faults.reader.counters[inner])
            elif isinstance(inner, image.FilterOp):
                condition = apply("and", condition, faults.values[inner.condition])
        definition = stage.definitions[1 + len(self.met)]
        kept = faults.shadow(stage, definition.indices).where(apply("not", condition))
        self.met.append((control, faults.of([store.value]).where(condition) | kept))
        if definition is stage.definitions[-1]:
            self.finish()

    def finish(self) -> None:
        stage, found = self.stage, [self.initial, *(fault for pair in self.met for fault in pair)]
        codes = rewrite([f.code for f in found], lambda e: ZERO if e.op == "load" and e.data is self.pending else e)
        new = (fault.errors for fault, code in zip(found, codes, strict=True) if code is not ZERO)
        del self.faults.shadows[stage]
        if errors := frozenset[int]().union(*new) - {_INHERITED}:
            self.assertions.insert(twin := self.twin(self.faults.doubts.about(errors)), errors)
            self.assertions.require(Fault(_code(twin, _STATUS, [ZERO] * len(stage.axes)), errors))
            self.faults.shadows[stage] = stage.axes, Fault(maximum(_code(twin, _FAULTS, stage.axes), 0), errors)

    def twin(self, doubt: Expr) -> Stage:
        """A stage that repeats the updates, where there is a doubt, and tracks their faults in step with them.

        Its first plane holds the worst fault of control, in its first element. Each update runs over the planes
        innermost, so the value changes last.
        """
        stage = self.stage
        type, extents = I64 if stage.element is BOOL else stage.element, (const(3), *(stage.extents or ()))
        (plane,) = new_axes(["plane"], extents[:1])

        def by_plane(*values: Expr) -> Expr:
            status, fault, value = (apply(f"to_{type.name}", value) for value in values)
            return select(apply("eq", plane, _STATUS), status, select(apply("eq", plane, _FAULTS), fault, value))

        def redirect(expr: Expr) -> Expr:
            if expr.op != "load" or expr.data not in (stage, self.pending):
                return expr
            element = load(twin, (const(_VALUES if expr.data is stage else _FAULTS), *expr.args))
            return apply(f"to_{expr.type.name}", element)

        first = by_plane(ZERO, self.initial.code, stage.definitions[0].value)
        twin = new_stage(f"{stage.label}.twin", (plane, *stage.axes), first, extents)
        twin.range = FULL[type]
        for definition, (control, fault) in zip(stage.definitions[1:], self.met, strict=True):
            worst = maximum(_code(twin, _STATUS, [ZERO] * len(stage.axes)), control.code)
            indices = (plane, *(select(apply("eq", plane, _STATUS), 0, i) for i in definition.indices))
            update = Definition((*definition.loops, plane), indices, by_plane(worst, fault.code, definition.value))
            exprs = rewrite(update.exprs, redirect)
            twin.definitions.append(update.with_exprs(guarded(exprs, exprs[0], doubt)))
        return twin


def _code(twin: Stage, plane: int, indices: Sequence[Expr]) -> Expr:
    return apply("to_i64", load(twin, (const(plane), *indices)))
