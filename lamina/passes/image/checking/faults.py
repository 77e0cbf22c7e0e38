"""The fault that goes beside each value: whether computing it fails, and how."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from lamina.analysis.algebra import all_of, any_of, apply, maximum, reduction, replace, select
from lamina.analysis.borders import inside
from lamina.analysis.doubts import Doubts
from lamina.analysis.expr import FALSE, TRUE, ZERO, Array, Expr, const, index
from lamina.analysis.reader import Reader
from lamina.analysis.reductions import exists, greatest_code
from lamina.dialects import image
from lamina.dialects.image import Reduction
from lamina.scalars import BOOL


@dataclass(frozen=True)
class Fault:
    """Zero, or one plus the error that computing a value meets."""

    code: Expr = ZERO
    errors: frozenset[int] = frozenset()  # those that the code may stand for

    def __or__(self, other: "Fault") -> "Fault":
        return Fault(maximum(self.code, other.code), self.errors | other.errors) if self.errors else other

    def map(self, function: Callable[[Expr], Expr]) -> "Fault":
        code = function(self.code) if self.errors else ZERO
        return NO_FAULT if code is ZERO else Fault(code, self.errors)

    def where(self, condition: Expr) -> "Fault":
        return self.map(lambda code: select(condition, code, 0))


NO_FAULT = Fault()


def guarded(exprs: Sequence[Expr], loop: Expr, doubt: Expr) -> list[Expr]:
    """The expressions with a loop that runs only if the doubt holds."""
    lo, hi = loop.args
    return replace(exprs, {loop: index(loop.data.label, lo, select(doubt, hi, lo - 1))})


class Faults:
    """Those of the values and arrays met so far, from the errors that a test of the sizes can rule out (`by_sizes`), or
    else from the others. The two kinds go apart, so that one of the second does not make a call look for the first.
    """

    def __init__(self, reader: Reader, doubts: Doubts, by_sizes: bool) -> None:
        self.reader, self.values, self.doubts, self.by_sizes = reader, reader.values, doubts, by_sizes
        self.faults: dict[SSAValue, Fault] = {}
        self.shadows: dict[Array, tuple[Sequence[Expr], Fault]] = {}  # an array's axes, and its fault there

    def of(self, values: Iterable[SSAValue]) -> Fault:
        fault = NO_FAULT
        for value in values:
            fault |= self.faults.get(value, NO_FAULT)
        return fault

    def shadow(self, array: Array, indices: Sequence[Expr]) -> Fault:
        axes, fault = self.shadows.get(array, ((), NO_FAULT))
        return fault.map(lambda code: replace([code], dict(zip(axes, indices, strict=True)))[0])

    def raised(self, error: int, condition: Expr) -> Fault:
        is_followed = (self.doubts.about([error]) is not TRUE) == self.by_sizes
        return Fault(const(error + 1), frozenset([error])).where(condition) if is_followed else NO_FAULT

    def over(self, fault: Fault, loop: Expr) -> Fault:
        """The worst in a reduction's loop. One whose length is not fixed runs only at sizes that leave a doubt."""
        if loop in fault.code.free and not all(end.is_constant for end in loop.args):
            code, loop = guarded([fault.code, loop], loop, self.doubts.about(fault.errors))
            fault = Fault(code, fault.errors)
        return fault.map(lambda code: greatest_code(code, [loop]))

    def own_fault(self, op: Operation) -> Fault:
        """What an op itself can fail by, but for an empty reduction."""
        if not isinstance(op, image.ReadOp | image.StoreOp | image.RangeOp) or op.error is None:
            return NO_FAULT
        error = op.error.value.data
        if isinstance(op, image.RangeOp):
            return self.raised(error, apply("eq", self.values[op.step], 0))
        if self.doubts.at(op) is FALSE:
            return NO_FAULT
        extents = self.doubts.array_of(op).extents or ()
        if isinstance(op, image.ReadOp) and op.border:
            return self.raised(error, any_of(apply("eq", extent, 0) for extent in extents))
        return self.raised(error, apply("not", inside([self.values[i] for i in op.indices], extents)))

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
                fault = self.over(fault, loop)
                has_term, decided = (apply("ne", exists(test, [loop]), 0) for test in (has_term, decided))
            fault |= self.of(inner.operands) | self.own_fault(inner)
        return fault | self.raised(op.error.value.data, apply("not", has_term)) if op.error is not None else fault
