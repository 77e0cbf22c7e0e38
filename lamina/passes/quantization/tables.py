"""Turns a function of one quantized tensor's elements, such as SiLU, into a table."""

from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from lamina.dialects.tensor import meaning
from lamina.dialects.tensor.building import Builder, known_values
from lamina.dialects.tensor.ops import LayerOp
from lamina.dialects.tensor.quantized import Lookup
from lamina.passes.quantization.grids import Grid
from lamina.passes.quantization.roles import is_elementwise, layer_op, variables
from lamina.passes.quantization.sums import Scaled, narrow
from lamina.scalars import Element, Values

_MOST_STEPS = 32
_SEGMENTS = (64, 1024)  # the fewest stay in registers; failing both, each integer has an entry
_ENTRY_STEPS = 2**20
_SAMPLES = 4096  # at which a table's error is measured, besides the middle of each segment


class Curve(NamedTuple):
    """`values` has its result for each integer of the source's type, from the least."""

    source: Scaled
    values: Values

    @property
    def first(self) -> int:
        return int(self.source.element.limits[0])


def curve_for(tensor: SSAValue) -> Curve | None:
    steps, sources = dict[LayerOp, None](), set[SSAValue]()
    pending = [tensor]
    for x in pending:
        if not isinstance(op := x.owner, LayerOp) or not is_elementwise(op) or len(steps) > _MOST_STEPS:
            sources.add(x)
        elif op not in steps:
            steps[op] = None
            pending += variables(op)
    if not steps or len(sources) != 1 or not (source := narrow(x := sources.pop())) or not source.is_uniform:
        return None
    lo, hi = source.element.limits
    known = {x: (np.arange(lo, hi + 1) - source.zero).astype(np.float32) * source.scale.astype(np.float32)}

    def evaluated(tensor: SSAValue) -> Values:
        if (constant := known_values(tensor)) is not None:
            return constant.reshape(())
        if tensor not in known:
            op = layer_op(tensor)
            type = op.type.with_shape(known[x].shape)
            known[tensor] = meaning.computed(op.layer, [*map(evaluated, op.operands)], type, op.label)
        return known[tensor]

    return Curve(source, np.nan_to_num(evaluated(tensor), nan=0).astype(np.float64))


def looked_up(build: Builder, curve: Curve, goal: Grid) -> Scaled:
    """Within about a step of the grid that it will be rounded to."""
    lo, hi = ((limit - goal.zero) * goal.scale for limit in goal.element.limits)
    if curve.values.size == 256 and goal.scale.size == goal.zero.size == 1:
        table = np.clip(np.rint(curve.values / goal.scale) + goal.zero, *goal.element.limits)
        return Scaled(
            build.add(Lookup(curve.first), curve.source.q, build.constant(table, goal.element)), goal.zero, goal.scale
        )
    # Far beyond the grid, as `exp` soon is, the values would only coarsen the table.
    reach = 64 * max(-lo.min(), hi.max())
    values, tolerance = np.clip(curve.values, -reach, reach), max(np.median(goal.scale), curve.source.scale.item())
    origin = int(np.clip(curve.source.zero - curve.first, 0, values.size - 1))

    def best(segments: int) -> _Fit:
        shifts = range(((values.size - 1) // segments).bit_length() + 1)
        fits = (_fitted(values, origin, min(segments, values.size), shift, lo.min(), hi.max()) for shift in shifts)
        return min(fits, key=lambda each: each.error)

    fit = next((each for each in map(best, _SEGMENTS) if each.error <= tolerance), None) or best(values.size)
    step = np.abs(values).max() / _ENTRY_STEPS or 1.0
    table = build.constant(np.rint(fit.entries / step), Element.i32)
    found = build.add(Lookup(curve.first + fit.start, fit.shift), curve.source.q, table)
    return Scaled(found, np.zeros(()), np.array(step))


class _Fit(NamedTuple):
    start: int
    shift: int
    entries: Values
    error: float


def _fitted(values: Values, origin: int, segments: int, shift: int, lo: float, hi: float) -> _Fit:
    """With its entries about the origin. The end segments, which are extended, aim at the ends of the domain."""
    last, span = values.size - 1, segments << shift
    start = int(np.clip(origin - span // 2, 0, max(values.size - span, 0)))
    places = start + (np.arange(segments + 1) << shift)
    places[0], places[-1] = 0, max(last, places[-1])
    exact = values[np.minimum(places, last)]
    tested = np.minimum(np.append(np.linspace(0, last, _SAMPLES).astype(int), (places[1:] + places[:-1]) // 2), last)
    found = np.interp(tested.astype(float), places, exact)
    error = np.abs(np.clip(found, lo, hi) - np.clip(values[tested], lo, hi)).max()
    return _Fit(start, shift, np.interp(start + (np.arange(segments + 1) << shift), places, exact), float(error))
