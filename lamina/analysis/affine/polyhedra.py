"""Reasons about bounds as constraints, which are forms that must be zero or above."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from lamina.analysis.affine.distances import distances_of
from lamina.analysis.affine.forms import Form, Term
from lamina.analysis.affine.nests import Span
from lamina.analysis.affine.relations import Instance, Scope, relation

_MAX_DERIVED = 64  # a projection with fewer constraints is only looser


def always_holds(constraint: Form, at: Operation, given: Sequence[Form] = ()) -> bool:
    """Whether the loops and conditions around an op, and the `given` constraints, are known to imply this one."""
    if constraint.constant is not None and constraint.constant >= 0:
        return True
    scope = Scope()
    instance = Instance(scope, at, "x")
    forms = [scope.reader.form(form) for form in (*given, -constraint - 1)]
    assumed = [f"{instance.text(form)} >= 0" for form in forms]
    assumed += [f"{name} >= 0" for atom, name in scope.parameters.items() if _is_extent(atom)]
    return not distances_of(relation([instance], (), (), assumed), 0).may_be({})


def _is_extent(atom: SSAValue | Term) -> bool:
    return isinstance(atom, SSAValue) and isinstance(atom.owner, Operation) and atom.owner.name == "memref.dim"


def pruned(span: Span, at: Operation) -> Span:
    """The same rounds for a loop that stands at an op, without the bounds that others imply. Earlier ones are kept."""

    def greatest(bounds: Sequence[Form]) -> list[Form]:
        kept = _tightest(-bound for bound in bounds)
        for bound in reversed(kept if len(kept) > 1 else []):
            # The others can all be lower only if this one is needed.
            others = [other for other in kept if other != bound]
            if others and always_holds(Form.number(-1), at, [other - bound - 1 for other in others]):
                kept = others
        return [-bound for bound in kept]

    return replace(span, lower=greatest(span.lower), upper=[-end for end in greatest([-end for end in span.upper])])


def _tightest(constraints: Iterable[Form]) -> list[Form]:
    """Of those that differ by a number, the least."""
    offsets: dict[Form, int] = {}
    for form in constraints:
        linear = form - form.offset
        offsets[linear] = min(offsets.get(linear, form.offset), form.offset)
    return [linear + offset for linear, offset in offsets.items()]


def solved(constraint: Form, unknown: SSAValue) -> Form | None:
    """An equivalent constraint with the unknown in no quotient or remainder, if there is one."""
    while not constraint.is_linear_in(unknown):
        holders = [atom for atom in constraint.terms if unknown in Form.leaf(atom).values]
        if len(holders) > 1 or not isinstance(term := holders[0], Term) or not term.divisor or term.kind is Kind.Mod:
            return None
        factor = constraint.coefficient(term)
        rest = constraint - Form.leaf(term) * factor
        dividend = term.lhs + (term.divisor - 1 if term.kind is Kind.CeilDiv else 0)
        if factor > 0:
            constraint = dividend - (-rest).ceildiv(factor) * term.divisor
        else:
            constraint = (rest // -factor + 1) * term.divisor - 1 - dividend
    return constraint


def bounds_on(unknown: SSAValue, constraints: Iterable[Form]) -> tuple[list[Form], list[Form]]:
    """The lower bounds, and the exclusive upper ones, that follow from those constraints that can be `solved`."""
    lower: list[Form] = []
    upper: list[Form] = []
    for form in _linear(constraints, unknown):
        factor = form.coefficient(unknown)
        rest = form - Form.leaf(unknown) * factor
        if factor > 0:
            lower.append((-rest).ceildiv(factor))
        else:
            upper.append(rest // -factor + 1)
    return lower, upper


def projected(constraints: Sequence[Form], unknown: SSAValue) -> list[Form]:
    """Constraints without the unknown that follow from these, by Fourier-Motzkin elimination."""
    linear = _linear(constraints, unknown)
    rising, falling = ([form for form in linear if form.coefficient(unknown) * sign > 0] for sign in (1, -1))
    derived = (a * -b.coefficient(unknown) + b * a.coefficient(unknown) for a, b in product(rising, falling))
    return [form for form in constraints if unknown not in form.values] + _tightest(derived)[:_MAX_DERIVED]


def _linear(constraints: Iterable[Form], unknown: SSAValue) -> list[Form]:
    forms = (solved(form, unknown) for form in constraints)
    return [form for form in forms if form is not None and form.coefficient(unknown)]
