"""The bounds that the loops of a perfect band need in another order, or in tiles."""

from collections.abc import Sequence
from dataclasses import replace

from lamina.analysis.affine.forms import Form
from lamina.analysis.affine.nests import Span
from lamina.analysis.affine.polyhedra import bounds_on, projected, solved
from lamina.passes.loops.building import Declined

_TANGLED = "the bounds of its loops cannot be rewritten in the new order"


def reordered(spans: Sequence[Span]) -> list[Span]:
    """Spans for the same points, each bounded by the counters before it alone.

    Each constraint goes to the last loop that it mentions. The loops before that one get its projection.
    """
    exact = [form for span in spans for form in span.constraints]
    constraints, found = exact, list[Span]()
    for depth, span in reversed(list(enumerate(spans))):
        if any(solved(form, span.counter) is None for form in exact):
            raise Declined(_TANGLED)
        own = [form for form in span.constraints if form in constraints]
        lower, upper = bounds_on(span.counter, [*own, *constraints])
        if span.step > 1 and not {later.counter for later in spans[depth:]}.isdisjoint(_values(span.lower)):
            raise Declined(_TANGLED)
        found.append(_checked(replace(span, lower=[on_grid(start, span) for start in lower], upper=upper)))
        exact = [form for form in exact if span.counter not in form.values]
        constraints = projected(constraints, span.counter)
    return found[::-1]


def hull(span: Span, outer: Sequence[Span]) -> Span:
    """Bounds that hold the span in every round of the `outer` loops, and do not mention their counters."""
    if span.values.isdisjoint(each.counter for each in outer):
        return span
    constraints = [form for each in (span, *outer) for form in each.constraints]
    for each in reversed(outer):
        constraints = projected(constraints, each.counter)
    lower, upper = bounds_on(span.counter, constraints)
    return _checked(replace(span, lower=lower, upper=upper))


def on_grid(start: Form, span: Span) -> Form:
    """The first number from `start` on that the span's steps could land on."""
    first = span.lower[0]
    if start in span.lower or span.step == 1:
        return start
    if any((other - first) % span.step != Form.number(0) for other in span.lower):
        raise Declined("a loop with a step has several lower bounds")
    return first + (start - first).ceildiv(span.step) * span.step


def _values(forms: Sequence[Form]) -> set[object]:
    return {value for form in forms for value in form.values}


def _checked(span: Span) -> Span:
    if not (span.lower and span.upper):
        raise Declined(_TANGLED)
    return span
