"""Runs several rows in one vector loop, where they share loads or hide each other's latency."""

import math
from collections.abc import Sequence

from lamina.analysis.cost import LONG_LOOP, arithmetic, rounds, walks_down_columns
from lamina.analysis.expr import Expr, loads_in, reductions_in
from lamina.analysis.jamming import JAMMED_ROWS, jammed, jammed_arithmetic
from lamina.analysis.stages import Definition
from lamina.analysis.updates import independent_loops, is_rectangular
from lamina.passes.image.autoschedule.choices import Plan

_JAM_GAIN = 0.8  # running rows together must leave no more than this share of the instructions
_MAX_JAMMED_COST = 240


def choose_jams(plan: Plan) -> None:
    for stage, number, definition in plan.definitions():
        choice = plan.choices[definition]
        if (choice.lanes or 1) == 1 or len(choice.order) != 2 or choice.jam or choice.scan is not None:
            continue
        row, column = choice.order
        is_free = row in independent_loops(stage, definition) and is_rectangular(definition, row)
        if not is_free or rounds(plan.typical[definition].loops[row]) <= LONG_LOOP:
            continue
        if reductions := reductions_in([definition.value]):
            choice.jam = 2 if not choice.unroll and _waits_on_floats(reductions, definition.loops[row]) else None
        elif not number and _pays_to_jam(definition, row, column):
            is_bytes = stage.stored_as.dtype.itemsize == 1 and not choice.unroll  # whose transposes take 16 a lane
            choice.jam = JAMMED_ROWS * (2 if is_bytes and walks_down_columns(definition, row, column) else 1)
        elif not number and _is_wide_stencil(definition, row, column):
            choice.jam = JAMMED_ROWS // 2


def shares_work(definition: Definition, row: int, column: int, gain: float = _JAM_GAIN) -> bool:
    alone = JAMMED_ROWS * arithmetic([definition.value], frozenset([definition.loops[column]]))
    return jammed_arithmetic(definition, row, column) < min(gain * alone, _MAX_JAMMED_COST)


def _pays_to_jam(definition: Definition, row: int, column: int) -> bool:
    return shares_work(definition, row, column, math.inf if walks_down_columns(definition, row, column) else _JAM_GAIN)


def _is_wide_stencil(definition: Definition, row: int, column: int) -> bool:
    """Whether it is too large for a full block of rows, but half of one still saves half the loads."""
    rows, x = JAMMED_ROWS // 2, definition.loops[column]
    _, values = jammed([definition.value], definition.loops[row], rows)
    alone, together = (sum(x in read.free for read in loads_in(part)) for part in (values[:1], values))
    return 2 * together <= rows * alone and arithmetic(values, frozenset([x])) < 2 * _MAX_JAMMED_COST


def _waits_on_floats(reductions: Sequence[Expr], row: Expr) -> bool:
    """Whether two rows can share the loops of a cheap float reduction, to have twice as many steps under way."""
    is_shared = all(row not in counter.free for reduce in reductions for counter in reduce.args[2:])
    return is_shared and reductions[0].type.is_float and arithmetic(reductions[0].args[:1]) <= 4
