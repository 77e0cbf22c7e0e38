"""A pipeline as it is at typical sizes, where its costs can be counted."""

from collections import defaultdict
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from lamina.analysis.algebra import replace, rewrite
from lamina.analysis.bounds import Box, Footprints, Interval, restricted, whole
from lamina.analysis.expr import ONE, Expr, const, index, loads_in, postorder, symbol
from lamina.analysis.stages import Definition, Pipeline, Stage, control_of, walk

TYPICAL_SIZE = 1024


class Typical:
    """Puts typical values in the place of sizes, and of the parameters that bound loops.

    A parameter elsewhere in an index keeps its whole range: a box that it shifts could be of any size.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        # A twin has its parameter's range, so that bounds inferred with it overflow where the real ones would.
        self.twins = {p: symbol(p.data.label, p.type, p.range) for p in pipeline.typical if p.op == "symbol"}
        self.bounding = dict.fromkeys(pipeline.sizes, const(TYPICAL_SIZE)) | pipeline.estimates
        self.bounding |= {twin: pipeline.typical[parameter] for parameter, twin in self.twins.items()}
        self.all = self.bounding | pipeline.typical
        self.doubled = self.all | {size: 2 * self.all[size] for size in pipeline.sizes}
        extents = [extent for stage in pipeline.stages for extent in stage.extents or ()]
        self.placing = self.twins.keys() - postorder(extents)  # the parameters that size no array

    def __call__(self, exprs: Sequence[Expr]) -> list[Expr]:
        return replace(self.in_loops(exprs), self.bounding)

    def in_loops(self, exprs: Sequence[Expr]) -> list[Expr]:
        """With twins for the parameters in the bounds of loops, which later get typical values as the sizes do."""
        if not self.twins:
            return list(exprs)
        return rewrite(exprs, self._with_twins)

    def _with_twins(self, expr: Expr) -> Expr:
        """A parameter that bounds a loop also gets its twin beside that loop's counter, as in `x + i - radius`."""
        if expr.op == "index":
            return index(expr.data, *replace(expr.args, self.twins))
        if expr.op != "load":
            return expr
        bounding = set(postorder(expr.free))
        return replace([expr], {p: twin for p, twin in self.twins.items() if twin in bounding})[0]

    def values(self, exprs: Sequence[Expr]) -> list[Expr]:
        return replace(exprs, self.all)

    def grows_with_sizes(self, expr: Expr) -> bool:
        return replace([expr], self.doubled)[0].range.lo > self.values([expr])[0].range.lo

    def box(self, stage: Stage, box: Box) -> Box:
        ends = (replace(bounds, self.bounding) for bounds in box)
        box = tuple(Interval(const(lo.range.lo), const(hi.range.hi)) for lo, hi in ends)
        return (
            box if stage.extents is None else tuple(map(Interval.intersection, box, whole(self.values(stage.extents))))
        )


_typical = WeakKeyDictionary[Pipeline, tuple[object, dict[Stage, list[Definition]]]]()


def typical_definitions(pipeline: Pipeline) -> dict[Definition, Definition]:
    """Each definition, as it is at typical sizes. Pass after pass asks this of a pipeline that has not changed."""
    contents, known = pipeline.contents, _typical.get(pipeline)
    if not known or known[0] != contents:
        known = _typical[pipeline] = contents, _at_typical_sizes(pipeline)
    return {
        each: likely
        for stage in pipeline.stages
        for each, likely in zip(stage.definitions, known[1][stage], strict=True)
    }


def _at_typical_sizes(pipeline: Pipeline) -> dict[Stage, list[Definition]]:
    typical, footprints, found = Typical(pipeline), Footprints(), defaultdict[Stage, list[Definition]](list)
    for step, _ in reversed(list(walk(pipeline.steps))):
        if not isinstance(step, Stage):
            footprints.add(typical(loads_in(control_of(step))))
            continue
        box = typical.box(step, footprints.box(step) or whole([ONE] * len(step.axes)))
        for definition in step.definitions:
            exprs = typical(restricted([*definition.exprs, *definition.loads], step.axes, box))
            found[step].append(definition.with_exprs(exprs[: len(definition.exprs)]))
            footprints.add(exprs[len(definition.exprs) :])
    return found
