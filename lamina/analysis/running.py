"""Running sums: an integer window down the rows is the last row's, less the term that leaves, plus the one that enters.

Floats are left out, since a running sum would carry their rounding errors, and any NaN, along.
"""

from typing import NamedTuple

from lamina.analysis.algebra import apply, most_points, replace
from lamina.analysis.bounds import is_modest
from lamina.analysis.expr import Expr, assume, load, variable
from lamina.analysis.stages import Definition, Stage
from lamina.scalars import I64

_SHORTEST = 7  # a shorter window is as quick term by term


class Running(NamedTuple):
    change: Expr  # from the row before
    has_terms: Expr  # without which the change is not to be computed

    def following(self, stage: Stage, definition: Definition) -> Definition:
        """The definition for a row whose predecessor is stored."""
        row, *others = definition.indices
        value = assume(load(stage, [row - 1, *others]) + self.change, definition.value.range)
        return Definition(definition.loops, definition.indices, value, definition.op)


def running_window(value: Expr, row: Expr) -> Running | None:
    """None unless the value is a long sum of integers, which depend on the row and their offset only by their sum."""
    if value.op != "reduce" or value.data != "sum" or value.type is not I64 or len(value.args) != 3:
        return None
    term, _, offset = value.args
    if len(offset.free) > 1 or offset.arrays or not is_modest(offset) or most_points([offset]) < _SHORTEST:
        return None
    (lo, hi), position = offset.args, variable("position", I64)
    for sign, entering, leaving in ((1, hi, lo - 1), (-1, lo, hi + 1)):
        (function,) = replace([term], {offset: sign * (position - row)})
        if row not in function.free and position in function.free:
            new, old = (replace([function], {position: row + sign * end})[0] for end in (entering, leaving))
            return Running(new - old, apply("le", lo, hi))
    return None


def running_stage(stage: Stage, definition: Definition) -> Running | None:
    """For a stage of rows whose whole value is such a window."""
    if stage.is_whole or len(definition.loops) < 2:
        return None
    return running_window(definition.value, definition.loops[0])
