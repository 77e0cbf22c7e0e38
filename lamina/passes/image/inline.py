"""Decides which stages are stored, and puts the others' expressions in the place of their loads."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

from lamina.analysis.algebra import rebuilt, replace
from lamina.analysis.bounds import Footprints, restricted
from lamina.analysis.cost import GATHER, SHORT_LOOP, STORING, arithmetic, rounds, volume
from lamina.analysis.expr import Array, Expr, loads_in, reductions_in, terms_of
from lamina.analysis.stages import Pipeline, Stage, Step, control_of, walk
from lamina.analysis.typical import Typical
from lamina.passes.image.outlining import every_site
from lamina.passes.image.rewriting import PipelinePass

_MAX_WASTE = 4  # no stage is stored if its box is this many times what is read of it
_SMALL_BOX = 1024
_TRAFFIC = 10  # in instructions: what it costs to write a point to memory, and not to a line buffer, and read it back
_CACHED_POINTS = 1 << 17
_MAX_GROWTH = 1000  # in instructions: what the copies of an inlined stage may add to the code


class InlinePass(PipelinePass):
    """Inlines a stage where computing it at each read costs less than computing its box once and loading from that.

    So a stage read at unbounded indices is always inlined, and one read again and again at few is a table.
    """

    name = "image-inline"
    is_optional = False

    def rewrite(self, pipeline: Pipeline) -> None:
        # A stage is judged together with those that only pass it a value, since storing it would save them too.
        for choose in (_read_once, _choose):
            inlined = choose(pipeline)
            for site in every_site(pipeline):
                if site.step not in inlined:
                    site.transform(lambda exprs, inlined=inlined: expanded(exprs, inlined))


def _read_once(pipeline: Pipeline) -> set[Array]:
    """The stages whose one reader loads them at its own point."""
    readers: dict[Array, list[tuple[Step, Expr]]] = defaultdict(list)
    for step, _ in walk(pipeline.steps):
        exprs = [e for each in step.definitions for e in each.exprs] if isinstance(step, Stage) else control_of(step)
        for read in loads_in(exprs):
            readers[read.data].append((step, read))
    found, mentioned = set[Array](), pipeline.mentioned
    for stage in (stage for stage in pipeline.stages if len(readers[stage]) == 1 and not stage.is_whole):
        ((reader, read),), value = readers[stage], stage.definitions[0].value
        is_pointwise = isinstance(reader, Stage) and not reader.is_whole and read.args == reader.axes
        if is_pointwise and stage.label not in mentioned and not reductions_in([value]):
            found.add(stage)
    return found


def _choose(pipeline: Pipeline) -> set[Array]:
    """Goes from consumers to producers, following each read through the stages that are already to be inlined.

    Boxes are inferred as the lowering will infer them, and only then given typical sizes: what it cannot bound is huge.
    """
    typical, footprints, inlined = Typical(pipeline), Footprints(), set[Array]()
    mentioned = pipeline.mentioned
    hosts: dict[Expr, Sequence[Expr]] = {}  # for each read, the loops of the definition that it ends up in
    groups: dict[Array, set[Step]] = defaultdict(set)  # for each array, the steps whose loops are likely to read it

    def note(reads: Sequence[Expr], loops: Sequence[Expr], readers: set[Step]) -> None:
        footprints.add(reads := typical.in_loops(reads))
        hosts.update(dict.fromkeys(reads, typical.in_loops(loops)))
        for read in (read for read in reads if read.op == "load"):
            groups[read.data] |= readers

    @cache
    def count(loop: Expr) -> int:
        return rounds(typical([loop])[0])

    def evaluations(read: Expr) -> int:
        """A read leaves the inner loops that it does not depend on, and unrolled ones share it."""
        long = [loop for loop in hosts[read] if count(loop) > SHORT_LOOP]
        depth = max((position + 1 for position, loop in enumerate(long) if loop in read.free), default=0)
        return math.prod(map(count, read.free | set(long[:depth])))

    for stage, _ in reversed(list(walk(pipeline.steps))):
        if not isinstance(stage, Stage):
            note(loads_in(control_of(stage)), (), {stage})
            continue
        box, reads = footprints.box(stage), footprints.loads[stage]
        readers, counts = groups[stage], {read: evaluations(read) for read in reads}
        is_free = stage.label not in mentioned
        if box is None or (
            is_free and _is_cheaper_inline(stage, volume(typical.box(stage, box)), counts, len(readers) > 1)
        ):
            inlined.add(stage)
            inner = stage.definitions[0].loads
            for read in reads:
                note(replace(inner, dict(zip(stage.axes, read.args, strict=True))), hosts[read], readers)
        else:
            group: set[Step] = {stage} if stage.is_whole or len(readers) > 1 or _shrinks(stage) else readers
            for definition in stage.definitions:
                exprs = restricted([*definition.loops, *definition.loads], stage.axes, box)
                note(exprs[len(definition.loops) :], exprs[: len(definition.loops)], group)
    return inlined


def _shrinks(stage: Stage) -> bool:
    """Whether it skips rows of what it reads, which then runs at another pace than its own readers."""
    indices = (i for read in stage.definitions[0].loads for i in read.args[:-1])
    return any(abs(c) > 1 for i in indices for term, c in terms_of(i)[0].items() if term in stage.axes)


def _is_cheaper_inline(stage: Stage, points: int, evaluations: Mapping[Expr, int], is_shared: bool) -> bool:
    """A stage that several groups share cannot be fused into any, so storing it means a round trip to memory.

    One that is gathered from fares little better: most of each row is never read, and the rows are long.
    """
    if stage.is_whole:
        return False
    value, total = stage.definitions[0].value, sum(evaluations.values())
    if points > _MAX_WASTE * max(total, _SMALL_BOX):
        return True
    cost = arithmetic([value], frozenset(stage.axes))
    if (len(evaluations) - 1) * cost > _MAX_GROWTH or reductions_in([value]):
        return False
    gathers = sum(count * _added_gathers(stage, read) for read, count in evaluations.items())
    traffic = _TRAFFIC if (is_shared or gathers) and points > _CACHED_POINTS else 0
    return total * (cost - 1) + gathers * GATHER <= points * (cost + STORING + traffic)


def _added_gathers(stage: Stage, read: Expr) -> int:
    """A read at a loaded index is one gather. Inlined, it makes one of each load that moves along that axis."""
    keyed = {axis for axis, i in zip(stage.axes, read.args, strict=True) if i.arrays}
    return max(sum(not inner.free.isdisjoint(keyed) for inner in stage.definitions[0].loads) - 1, 0) if keyed else 0


def expanded(roots: Sequence[Expr], inlined: set[Array]) -> list[Expr]:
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
                pending.append(bodies.setdefault(expr, expr.data.at(expr.args)))
            else:
                done[pending.pop()] = done[bodies[expr]]
        elif missing := [arg for arg in expr.args if arg not in done]:
            pending += missing
        else:
            done[pending.pop()] = rebuilt(expr, [done[arg] for arg in expr.args])
    return [done[root] for root in roots]
