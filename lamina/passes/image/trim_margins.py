"""Keeps stages from being computed far outside the image, where they only repeat their edge."""

from collections.abc import Mapping, Sequence

from lamina.analysis.algebra import ceildiv, clamp, floordiv
from lamina.analysis.bounds import Footprints, Interval, interval, union
from lamina.analysis.expr import Array, Expr, load, loads_in, postorder, terms_of
from lamina.analysis.stages import Pipeline, Stage, control_of, walk
from lamina.analysis.typical import Typical
from lamina.passes.image.outlining import every_site
from lamina.passes.image.rewriting import PipelinePass
from lamina.scalars import I64

_WORTH_TRIMMING = 32  # points along an axis, on both sides together
_MODEST = 2**40

_Spans = Mapping[Array, Mapping[int, Interval]]  # for some axes of a stage, where its value can change


class TrimMarginsPass(PipelinePass):
    """f[i] -> f[clamp(i, lo, hi)], where the borders of its inputs make `f` constant on each side of `lo..hi`.

    In a pyramid, the margin that one level needs of the next doubles at each.
    """

    name = "image-trim-margins"

    def rewrite(self, pipeline: Pipeline) -> None:
        spans: dict[Array, Mapping[int, Interval]] = {}
        for stage in (stage for stage in pipeline.stages if stage.extents is None):
            found = ((axis, _span(stage, x, spans)) for axis, x in enumerate(stage.axes))
            spans[stage] = {axis: span for axis, span in found if span}
        if any(spans.values()) and (trimmed := _choose(pipeline, spans)):
            for site in every_site(pipeline):
                site.rewrite(lambda e: _clamped(e, trimmed[e.data]) if e.op == "load" and e.data in trimmed else e)


def _clamped(read: Expr, spans: Mapping[int, Interval]) -> Expr:
    return load(read.data, [clamp(i, *spans[axis]) if axis in spans else i for axis, i in enumerate(read.args)])


def _choose(pipeline: Pipeline, spans: _Spans) -> _Spans:
    """Goes from consumers to producers, since trimming a stage trims those too."""
    typical, footprints, trimmed = Typical(pipeline), Footprints(), dict[Array, Mapping[int, Interval]]()

    def is_worth(need: Interval, span: Interval) -> bool:
        needed, kept = (extent.range.hi for extent in typical.values([need.extent, need.intersection(span).extent]))
        return needed - kept >= _WORTH_TRIMMING and all(end.range.magnitude < _MODEST for end in need)

    for step, _ in reversed(list(walk(pipeline.steps))):
        if not isinstance(step, Stage):
            footprints.add(loads_in(control_of(step)))
        elif (box := footprints.box(step)) is not None:
            if chosen := {axis: span for axis, span in spans.get(step, {}).items() if is_worth(box[axis], span)}:
                trimmed[step] = chosen
                box = tuple(need.intersection(chosen.get(axis, need)) for axis, need in enumerate(box))
            footprints.add_stage(step, box)
    return trimmed


def _span(stage: Stage, x: Expr, spans: _Spans) -> Interval | None:
    """None unless the axis appears only in clamps, in comparisons, and in reads of stages that have spans."""
    found: list[Interval] = []

    def settles(i: Expr, lo: Expr, hi: Expr) -> bool:
        """Notes the values of `x` for which `i` lies in `lo..hi`, if it is a multiple of `x` plus a little."""
        slope = terms_of(i)[0].get(x, 0)
        parts = [rest := i - slope * x, lo, hi]
        if not 0 < slope < 256 or any(p.arrays or p.range.magnitude > _MODEST or x in p.free for p in parts):
            return False
        found.append(Interval(interval(floordiv(lo - rest, slope)).lo, interval(ceildiv(hi - rest, slope)).hi))
        return True

    def operands(expr: Expr) -> Sequence[Expr]:
        if x not in expr.free:
            return ()
        if expr.op == "load":
            own = spans.get(expr.data, {})
            return [i for axis, i in enumerate(expr.args) if axis not in own or not settles(i, *own[axis])]
        if expr.op not in ("min", "lt", "le") or expr.args[0].type is not I64:
            return expr.args
        moving, limit = moving_first(expr)
        if expr.op == "min":
            return () if moving.op == "max" and settles(*moving_first(moving), limit) else expr.args
        return () if settles(moving, limit - 1, limit + 1) else expr.args

    def moving_first(expr: Expr) -> tuple[Expr, Expr]:
        a, b = expr.args
        return (a, b) if x in a.free else (b, a)

    return union(found) if x not in set(postorder([stage.definitions[0].value], operands)) and found else None
