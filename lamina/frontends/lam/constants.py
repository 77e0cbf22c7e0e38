"""Evaluates what must be known at compile time: `const` definitions and defaults."""

from collections.abc import Iterator, Sequence

import numpy as np

from lamina.dialects.image import Reduction
from lamina.errors import Error
from lamina.extensions.added import Function
from lamina.frontends.lam import arithmetic, syntax
from lamina.frontends.lam.emitter import Emitter
from lamina.frontends.lam.expressions import Evaluator, length, no_terms
from lamina.frontends.lam.limits import MAX_AXES, Budget
from lamina.frontends.lam.scopes import Scope
from lamina.frontends.lam.spans import Span
from lamina.frontends.lam.values import Constant, Scalar, Table
from lamina.scalars import F64, I64

_FOLDS = {
    Reduction.sum: ("+", 0),
    Reduction.prod: ("*", 1),
    Reduction.any: ("or", False),
    Reduction.all: ("and", True),
}


class ConstantEvaluator(Evaluator):
    """Where there are only constants, so that reductions fold too."""

    def __init__(self, budget: Budget) -> None:
        super().__init__(Emitter({}), budget)

    def constant(self, node: syntax.Expression, scope: Scope) -> Constant:
        return _folded(self.scalar(node, scope), node)

    def definition(self, const: syntax.Const, scope: Scope) -> Constant | Table:
        if not isinstance(const.value, syntax.Rows):
            value = self.value(const.value, scope)
            return value if isinstance(value, Table) else _folded(self.as_scalar(value, const.value.span), const.value)
        extents, items = list[int](), list[syntax.Expression]([const.value])
        while isinstance(first := items[0], syntax.Rows):
            extents.append(len(first.items))
            if len(extents) > MAX_AXES:
                raise first.span.error(f"a table has at most {MAX_AXES} axes")
            items = [item for row in items for item in _row(row, extents[-1])]
        entries = [self.constant(item, scope) for item in items]
        element = F64 if any(entry.type.is_float for entry in entries) else I64
        return Table(const.name.text, np.array([entry.number for entry in entries], element.dtype).reshape(extents))

    def call_added(self, function: Function, operands: Sequence[Scalar], span: Span) -> Scalar:
        raise span.error(f"`{function.name}` comes from a plugin, so its value is not known at compile time")

    def reduce(self, kind: Reduction, node: syntax.Reduce, scope: Scope) -> Scalar:
        points: list[tuple[Constant, Scope]] = []
        for point in self._points(node.clauses, scope):
            points.append((self.constant(node.term, point), point))
        if kind in _FOLDS:
            operator, start = _FOLDS[kind]
            result: Scalar = Constant.of(start)
            for term, _ in points:
                result = arithmetic.binary(self.emit, operator, result, term, node.span)
            return result
        if not points:
            raise Error(no_terms(kind, node.span))
        points.sort(key=lambda point: point[0].number, reverse=kind in (Reduction.max, Reduction.argmax))
        term, point = points[len(points) // 2 if kind is Reduction.median else 0]
        if kind in (Reduction.argmin, Reduction.argmax):
            return next(value for value in point.names.values() if isinstance(value, Constant))
        return arithmetic.as_number(self.emit, term)

    def _points(self, clauses: Sequence[syntax.Clause], scope: Scope) -> list[Scope]:
        points = [Scope(scope)]
        for clause in clauses:
            if isinstance(clause, syntax.Filter):
                points = [point for point in points if self.constant(clause.condition, point).number]
            else:
                points = [inner for point in points for inner in self._iterations(clause, point)]
        return points

    def _iterations(self, loop: syntax.Loop, point: Scope) -> Iterator[Scope]:
        values = self.unrolled(loop, point)
        self.budget.spend(loop.span, length(values) * (1 + len(point.names)))
        return (Scope(point.parent, [*point.names.items(), (loop.name.text, Constant.of(value))]) for value in values)


def _row(node: syntax.Expression, extent: int) -> list[syntax.Expression]:
    if not isinstance(node, syntax.Rows) or len(node.items) != extent:
        found = f"one of {len(node.items)}" if isinstance(node, syntax.Rows) else "a number"
        raise node.span.error(f"expected a row of {extent}, like the first, found {found}", "a table is rectangular")
    return node.items


def _folded(value: Scalar, node: syntax.Expression) -> Constant:
    # With only constants in scope, nothing else fails to fold.
    if not isinstance(value, Constant):
        raise node.span.error("this constant reads a table outside its extents", "indices count from 0")
    return value
