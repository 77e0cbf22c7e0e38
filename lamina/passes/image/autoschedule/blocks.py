"""Keeps a block of a matrix product's results in registers, and a panel of its shared operand in the cache."""

from collections import Counter

from lamina.analysis import register_blocks
from lamina.analysis.cost import accumulator_bytes, lanes_within, rounds
from lamina.analysis.expr import Array, reductions_in
from lamina.analysis.products import operands, product_in
from lamina.analysis.stages import Stage
from lamina.analysis.updates import independent_loops, is_rectangular
from lamina.passes.image.autoschedule.choices import Choice, Plan


def choose_register_blocks(plan: Plan) -> None:
    """Replaces the choices of the definitions that are products."""
    target, readers = plan.target, Counter[Array](array for stage in plan.pipeline.stages for array in stage.reads)
    for stage, number, definition in plan.definitions():
        typical = plan.typical[definition]
        if target.scalar or not (product := product_in(typical)):
            continue
        loops = range(len(definition.loops))
        if independent_loops(stage, definition) != list(loops) or not all(is_rectangular(definition, i) for i in loops):
            continue
        row, column, terms = product
        x = definition.loops[column]
        lanes = register_blocks.VECTORS * target.vector_bytes // accumulator_bytes(reductions_in([definition.value])[0])
        if (lanes := lanes_within(lanes, typical.loops[column])) < 4:
            continue
        rows = min(register_blocks.rows(target), rounds(typical.loops[row]))
        order = [*(i for i in loops if i not in (row, column)), row, column]
        choice = plan.choices[definition] = Choice(order, lanes=lanes, jam=rows)
        shared = operands(definition.value, x, [loop for loop in definition.loops if loop is not x])
        if shared:
            block_bytes = terms * lanes * max(operand.type.dtype.itemsize for operand in shared)
            fits = register_blocks.ACROSS * block_bytes <= register_blocks.panel_bytes(target)
            choice.tile = lanes * (register_blocks.ACROSS if fits else 1)
        for panel in (operand.data for operand in shared if operand.op == "load"):
            is_own = readers[panel] == 1 and sum(panel in d.value.arrays for d in stage.definitions) == 1
            if isinstance(panel, Stage) and panel in plan.stages and not panel.is_whole and is_own:
                plan.panels[panel] = stage, number
                axes = list(range(len(panel.axes)))
                if plan.typical[panel.definitions[0]].loops[-1].range == typical.loops[column].range:
                    # Each short row misses the cache, so several wait together.
                    plan.choices[panel.definitions[0]] = Choice(
                        axes, lanes=lanes, jam=register_blocks.MAX_ROWS if axes[1:] else None
                    )
