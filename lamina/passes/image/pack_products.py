"""Prepares matrix products, and reductions like them, for a block of accumulators in registers."""

from lamina.analysis.algebra import reduction, replace
from lamina.analysis.cost import LONG_LOOP, rounds
from lamina.analysis.expr import Expr, load, loads_in
from lamina.analysis.products import operands, product_in
from lamina.analysis.stages import Definition, Pipeline, Stage
from lamina.analysis.typical import typical_definitions
from lamina.analysis.updates import independent_loops, is_rectangular
from lamina.passes.image.outlining import Site, sites
from lamina.passes.image.rewriting import PipelinePass
from lamina.scalars import I64

_PACKED_ROWS = 2 * LONG_LOOP  # fewer do not pay for the copy


class PackProductsPass(PipelinePass):
    """sum(a(i, k) * b(k, j) for k) -> sum(a(i, k) * packed[k, j] for k), where packed[k, j] = b(k, j).

    The autoscheduler computes `packed` for a few columns at a time, which then lie side by side in the cache however
    `b` was laid out. A product that is written as an update, `c[i, j] += ... for k`, becomes a reduction first.
    """

    name = "image-pack-products"

    def rewrite(self, pipeline: Pipeline) -> None:
        typical = typical_definitions(pipeline)
        for site in sites(pipeline):
            stage, definition = site.step, site.definition
            if not isinstance(stage, Stage) or not definition:
                continue
            likely = typical[definition]
            if site.number and not pipeline.strict and (summed := _as_reduction(stage, definition)):
                definition, likely = summed, _as_reduction(stage, likely) or likely
            if product := product_in(likely):
                stage.definitions[site.number] = definition
                if rounds(likely.loops[product.row]) >= _PACKED_ROWS:
                    _pack(
                        site,
                        definition,
                        definition.loops[product.column],
                        bool(pipeline.target and pipeline.target.gpu),
                    )


def _as_reduction(stage: Stage, update: Definition) -> Definition | None:
    old, value, free = load(stage, update.indices), update.value, independent_loops(stage, update)
    summed = [loop for axis, loop in enumerate(update.loops) if axis not in free]
    if value.type is I64:
        term = value - old
    elif value.op == "add" and old in value.args:
        term = value.args[value.args[0] is old]
    else:
        return None
    if not summed or any(stage in expr.arrays or not expr.free.isdisjoint(summed) for expr in update.indices):
        return None
    if any(stage in expr.arrays for expr in (term, *summed)) or not all(is_rectangular(update, axis) for axis in free):
        return None
    return Definition(tuple(update.loops[axis] for axis in free), update.indices, old + reduction("sum", term, summed))


def _pack(site: Site, definition: Definition, column: Expr, is_for_gpu: bool) -> None:
    others = [loop for loop in definition.loops if loop is not column]
    shared = (operand for operand in operands(definition.value, column, others) if site.can_outline(operand))
    if is_for_gpu:  # whose threads read a row together as it lies
        shared = (each for each in shared if any(column in i.free for read in loads_in([each]) for i in read.args[:-1]))
    copies = {operand: site.outline(operand, "packed", innermost=column) for operand in shared}
    site.transform(lambda exprs: replace(exprs, copies))
