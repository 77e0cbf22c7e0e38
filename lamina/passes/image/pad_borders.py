"""Stores the constant border of a scatter's target with it, so that the stencils that read it need no tests."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from lamina.analysis.algebra import all_of, apply, clamp, replace, select
from lamina.analysis.expr import TRUE, Expr, conjuncts, load, postorder
from lamina.analysis.stages import Pipeline, Stage, last, new_axes
from lamina.analysis.typical import Typical, typical_definitions
from lamina.passes.image.outlining import every_site
from lamina.passes.image.rewriting import PipelinePass
from lamina.scalars import MAX_EXTENT

_MAX_MARGIN = 4

_Margins = dict[int, int]  # for some axes, how many elements go on each side of the stage's own


class PadBordersPass(PipelinePass):
    """select(0 <= i < n, f[clamp(i)], v) -> f[clamp(i + margin)], where `f` starts as `v` and gains a margin of it.

    Only along the axes that updates scatter over, and that reads overshoot by a little.
    """

    name = "image-pad-borders"

    def rewrite(self, pipeline: Pipeline) -> None:
        if any(map(_can_pad, pipeline.stages)):
            for stage, margins in _margins(pipeline).items():
                _pad(pipeline, stage, margins)


def _can_pad(stage: Stage) -> bool:
    return len(stage.definitions) > 1 and stage.definitions[0].value.is_constant and not stage.exported


def _bordered(expr: Expr) -> tuple[Stage, dict[int, Expr]] | None:
    """The stage, if this reads one with its first value for a border; and the unclamped index on each tested axis."""
    if expr.op != "select" or expr.args[1].op != "load":
        return None
    condition, read, fill = expr.args
    stage, tests = read.data, conjuncts(condition)
    if not isinstance(stage, Stage) or not _can_pad(stage) or fill is not stage.definitions[0].value:
        return None
    return stage, {
        axis: i
        for axis, extent in enumerate(stage.extents or ())
        for i in (side for test in tests if test.op in ("lt", "le") for side in test.args if side.type is extent.type)
        if clamp(i, 0, last(extent)) is read.args[axis]
        and all(test in tests or test is TRUE for test in _tests(i, extent))
    }


def _tests(i: Expr, extent: Expr) -> list[Expr]:
    return [apply("le", 0, i), apply("lt", i, extent)]


def _margins(pipeline: Pipeline) -> Mapping[Stage, _Margins]:
    """They only need to be right at typical sizes: a read beyond a margin is clamped to it."""
    typical, margins = Typical(pipeline), defaultdict[Stage, _Margins](dict)
    for definition, likely in typical_definitions(pipeline).items():
        loops = dict(zip(definition.loops, likely.loops, strict=True))
        for stage, indices in filter(None, map(_bordered, postorder([definition.value]))):
            for axis, i in indices.items():
                extent = (stage.extents or ())[axis]
                reach, size = (expr.range for expr in typical.values(replace([i, extent], loops)))
                margin = max(-reach.lo, reach.hi + 1 - size.lo)
                is_scattered = all(update.indices[axis] not in update.loops for update in stage.definitions[1:])
                if is_scattered and 0 < margin <= _MAX_MARGIN and extent.range.hi + 2 * _MAX_MARGIN <= MAX_EXTENT:
                    margins[stage][axis] = max(margin, margins[stage].get(axis, 0))
    return margins


def _pad(pipeline: Pipeline, stage: Stage, margins: _Margins) -> None:
    extents = stage.extents or ()

    def shifted(indices: Sequence[Expr]) -> tuple[Expr, ...]:
        return tuple(i + margins.get(axis, 0) for axis, i in enumerate(indices))

    def without_tests(expr: Expr) -> Expr:
        if not (found := _bordered(expr)) or found[0] is not stage:
            return expr
        condition, read, fill = expr.args
        indices, tests = list(read.args), conjuncts(condition)
        for axis, i in ((axis, i) for axis, i in found[1].items() if axis in margins):
            indices[axis] = clamp(i, -margins[axis], extents[axis] - 1 + margins[axis])
            tests = [test for test in tests if test not in _tests(i, extents[axis])]
        return select(all_of(tests), load(stage, indices), fill)

    for site in every_site(pipeline):
        site.rewrite(without_tests)
        site.rewrite(lambda e: load(stage, shifted(e.args)) if e.op == "load" and e.data is stage else e)
    first, *updates = stage.definitions
    stage.extents = shifted(shifted(extents))
    first.loops = first.indices = new_axes(stage.axis_names, stage.extents)
    for update in updates:
        update.indices = shifted(update.indices)
