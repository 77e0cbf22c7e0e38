"""Decides which stages are stored, and puts the others' expressions in the place of their loads."""

import math
from collections import defaultdict
from collections.abc import Sequence

from lamina.analysis.algebra import rebuilt, replace
from lamina.analysis.bounds import Footprints, restricted
from lamina.analysis.cost import SHORT_LOOP, Typical, arithmetic, rounds, volume
from lamina.analysis.expr import Array, Expr, loads_in, postorder
from lamina.analysis.stages import Pipeline, Stage, control_of, walk
from lamina.passes.image.outlining import sites
from lamina.passes.image.writer import PipelinePass

_STORING = 3  # what a store and its loop cost, in vector instructions
_MAX_WASTE = 4  # a stage with loops of its own is stored unless that computes this many times what is read


class InlinePass(PipelinePass):
    """Inlines a stage where computing it at each read costs less than computing its box once and loading from that.

    So a stage read at unbounded indices is always inlined, and one read again and again at few is a table.
    """

    name = "image-inline"

    def rewrite(self, pipeline: Pipeline) -> None:
        inlined = _choose(pipeline)
        for site in sites(pipeline):
            if site.step not in inlined:
                site.transform(lambda exprs: _expanded(exprs, inlined))


def _at(stage: Stage, exprs: Sequence[Expr], read: Expr) -> list[Expr]:
    return replace(exprs, dict(zip(stage.axes, read.args, strict=True)))


def _choose(pipeline: Pipeline) -> set[Array]:
    """Goes from consumers to producers, following each read through the stages that are already to be inlined."""
    typical, footprints, inlined = Typical(pipeline), Footprints(), set[Array]()
    hosts: dict[Expr, Sequence[Expr]] = defaultdict(
        tuple
    )  # for each read, the loops of the definition that it ends up in

    def note(reads: Sequence[Expr], loops: Sequence[Expr]) -> None:
        footprints.add(reads)
        hosts.update(dict.fromkeys(reads, loops))

    for stage, _ in reversed(list(walk(pipeline.steps))):
        if not isinstance(stage, Stage):
            note(typical(loads_in(control_of(stage))), ())
        elif (box := typical.box(stage, footprints)) is None:
            # Only typical sizes may have folded its reads away, and nothing is known of its box.
            inlined.add(stage)
        elif _is_cheaper_inline(stage, volume(box), sum(_evaluations(r, hosts[r]) for r in footprints.loads[stage])):
            inlined.add(stage)
            inner = stage.definitions[0].loads
            for read in footprints.loads[stage]:
                note(typical(_at(stage, inner, read)), hosts[read])
        else:
            for definition in stage.definitions:
                exprs = typical(restricted([*definition.loops, *definition.loads], stage.axes, box))
                note(exprs[len(definition.loops) :], exprs[: len(definition.loops)])
    return inlined


def _evaluations(read: Expr, loops: Sequence[Expr]) -> int:
    """How often a read runs: it leaves the inner loops that it does not depend on, and unrolled ones share it."""
    long = [loop for loop in loops if rounds(loop) > SHORT_LOOP]
    depth = max((position + 1 for position, loop in enumerate(long) if loop in read.free), default=0)
    return math.prod(map(rounds, read.free | set(long[:depth])))


def _is_cheaper_inline(stage: Stage, points: int, evaluations: int) -> bool:
    if stage.is_whole:
        return False
    value = stage.definitions[0].value
    if any(expr.op == "reduce" for expr in postorder([value])):
        return points > _MAX_WASTE * evaluations
    cost = arithmetic([value], frozenset(stage.axes))
    return evaluations * (cost - 1) <= points * (cost + _STORING) or points > 64 * evaluations


def _expanded(roots: Sequence[Expr], inlined: set[Array]) -> list[Expr]:
    """Each distinct read is expanded once, on a worklist, so a long chain of stages takes linear time."""
    done: dict[Expr, Expr] = {}
    bodies: dict[Expr, Expr] = {}
    pending = list(roots)
    while pending:
        expr = pending[-1]
        if expr in done or expr.arrays.isdisjoint(inlined):
            done.setdefault(pending.pop(), expr)
        elif expr.op == "load" and expr.data in inlined:
            if expr not in bodies:
                pending.append(bodies.setdefault(expr, _at(expr.data, [expr.data.definitions[0].value], expr)[0]))
            else:
                done[pending.pop()] = done[bodies[expr]]
        elif missing := [arg for arg in expr.args if arg not in done]:
            pending += missing
        else:
            done[pending.pop()] = rebuilt(expr, [done[arg] for arg in expr.args])
    return [done[root] for root in roots]
