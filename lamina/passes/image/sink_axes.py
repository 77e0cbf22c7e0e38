"""Reorders the axes of stages that are sliced by data, so that what one point reads of them lies side by side."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from lamina.analysis.cost import LONG_LOOP, SHORT_LOOP, rounds
from lamina.analysis.expr import Array, Expr, load
from lamina.analysis.stages import Definition, Pipeline
from lamina.analysis.typical import typical_definitions
from lamina.passes.image.outlining import every_site
from lamina.passes.image.rewriting import PipelinePass

_Axis = tuple[Array, int]
_OUTER, _KEYED, _FIELD = range(3)  # the kinds of axis, in their new order


class SinkAxesPass(PipelinePass):
    """f[c, k, y, x] -> f[y, x, k, c], where `k` and `c` are short, and a reader picks neighbours along `k` by data.

    Its gathers then fetch several values each. The stages that share those axes follow, and run in vectors along them.
    """

    name = "image-sink-axes"

    def rewrite(self, pipeline: Pipeline) -> None:
        definitions = [definition for stage in pipeline.stages for definition in stage.definitions]
        if not (slices := [found for definition in definitions for found in _slices(definition)]):
            return
        typical = typical_definitions(pipeline)
        extents: dict[_Axis, int] = {
            (stage, axis): rounds(loop)
            for stage in pipeline.stages
            for axis, loop in enumerate(typical[stage.definitions[0]].loops)
            if rounds(loop) <= LONG_LOOP and not stage.exported
        }
        kinds: dict[_Axis, int] = {}
        for read, keyed in (found for found in slices if (found[0].data, found[1]) in extents):
            fields = [(read.data, axis) for axis, i in enumerate(read.args) if not i.arrays]
            kinds |= {axis: _FIELD for axis in fields if extents.get(axis, LONG_LOOP) <= SHORT_LOOP}
            kinds[read.data, keyed] = _KEYED
        kinds = _spread(kinds, [link for link in _links(pipeline) if all(axis in extents for axis in link)])
        orders: dict[Array, list[int]] = {
            stage: sorted(range(len(stage.axes)), key=lambda axis, stage=stage: kinds.get((stage, axis), _OUTER))
            for stage in pipeline.stages
        }
        _permute(pipeline, orders)


def _slices(definition: Definition) -> Iterator[tuple[Expr, int]]:
    """Each load at a loaded index whose neighbour along that axis is loaded too, with the axis."""
    reads = set(definition.loads)
    for read in definition.loads:
        for axis, i in enumerate(read.args):
            if i.arrays and load(read.data, [*read.args[:axis], i + 1, *read.args[axis + 1 :]]) in reads:
                yield read, axis


def _links(pipeline: Pipeline) -> Iterator[tuple[_Axis, _Axis]]:
    """Pairs each axis of a stage with the axes of its producers that move with it alone."""
    for stage in pipeline.stages:
        for definition in stage.definitions:
            own = {frozenset([i]): axis for axis, i in enumerate(definition.indices)}
            for read in definition.loads:
                for axis, i in enumerate(read.args):
                    if (moving := i.free.intersection(definition.loops)) in own and not i.arrays:
                        yield (stage, own[moving]), (read.data, axis)


def _spread(seeds: Mapping[_Axis, int], links: Sequence[tuple[_Axis, _Axis]]) -> dict[_Axis, int]:
    """Gives each axis the kind of a seed that it is linked to, however distantly."""
    linked: dict[_Axis, list[_Axis]] = defaultdict(list)
    for a, b in links:
        linked[a].append(b)
        linked[b].append(a)
    kinds, pending = dict(seeds), list(seeds)
    for axis in pending:
        for other in (other for other in linked[axis] if other not in kinds):
            kinds[other] = kinds[axis]
            pending.append(other)
    return kinds


def _permute(pipeline: Pipeline, orders: Mapping[Array, Sequence[int]]) -> None:
    def arranged(array: Array, parts: Sequence[Expr]) -> tuple[Expr, ...]:
        return tuple(parts[axis] for axis in orders.get(array, range(len(parts))))

    for site in every_site(pipeline):
        site.rewrite(lambda expr: load(expr.data, arranged(expr.data, expr.args)) if expr.op == "load" else expr)
    for stage in pipeline.stages:
        stage.extents = stage.extents and arranged(stage, stage.extents)
        stage.definitions[0].loops = arranged(stage, stage.axes)
        for definition in stage.definitions:
            definition.indices = arranged(stage, definition.indices)
