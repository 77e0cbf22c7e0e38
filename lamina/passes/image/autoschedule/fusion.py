"""Computes producers a few rows at a time, inside their consumer's loop over rows."""

from collections import Counter, defaultdict
from collections.abc import Container

from lamina.analysis.algebra import replace
from lamina.analysis.bounds import Interval, interval, restricted, rises_with, union
from lamina.analysis.cost import LONG_LOOP, rounds
from lamina.analysis.expr import Array, Expr, const, loads_in, terms_of
from lamina.analysis.keys import entries
from lamina.analysis.stages import Definition, Stage, control_of, row_counter, walk
from lamina.analysis.typical import TYPICAL_SIZE, Typical
from lamina.passes.image.autoschedule.choices import Choice, Plan

_MAX_GROUP = 24  # each stage adds to the rows that neighbouring strips both compute
_MAX_WINDOW = 64

_Host = tuple[Stage, int]  # a stage, and the number of one of its definitions


def fuse_rows(plan: Plan, staying: Container[Stage]) -> None:
    """A stage joins a group if only that group reads it, through a short window of rows that slides one way."""
    typical, sizes, holders = Typical(plan.pipeline), Counter[_Host](), dict(walk(plan.pipeline.steps))
    readers: dict[Array, list[tuple[Expr, _Host | None, Expr | None]]] = defaultdict(list)
    for stage in reversed(holders):
        for read in loads_in(stage.bounds if isinstance(stage, Stage) else control_of(stage)):
            readers[read.data].append((read, None, None))
        if not isinstance(stage, Stage):
            continue
        is_free = stage.definitions[0] in plan.choices and stage not in staying
        hosts = {host for _, host, _ in readers[stage]}
        host = hosts.pop() if len(hosts) == 1 and not stage.is_whole else None
        reads = [(read, row) for read, _, row in readers[stage] if row]
        if is_free and host and _slides_along_batch(own := plan.choices[stage.definitions[0]], reads, typical):
            own.order, own.batch, own.jam = [*own.batch, *own.order], [], None
        rows = [_row_loop(plan, stage, definition) if is_free else None for definition in stage.definitions]
        has_room = host and sizes[host] < _MAX_GROUP and holders[host[0]] is holders[stage]
        if host and has_room and rows[0] is not None and _slides(reads, rows[0], typical):
            sizes[host] += 1
            _join(plan, stage, host)
        else:
            host = None
        for number, (definition, row) in enumerate(zip(stage.definitions, rows, strict=True)):
            group = None if row is None else host or (stage, number)
            loops, loads = _without_overflow(stage, definition)
            for read in loads:
                readers[read.data].append((read, group, None if row is None else loops[row]))


def _without_overflow(stage: Stage, definition: Definition) -> tuple[list[Expr], list[Expr]]:
    """Its loops and loads. An unbounded axis is cut down as a stored stage's is, so that `y + 1` is above `y`."""
    exprs = [*definition.loops, *definition.loads]
    if stage.extents is None:
        exprs = restricted(exprs, stage.axes, (Interval(*row_counter().args),) * len(stage.axes))
    return exprs[: len(definition.loops)], [e for e in exprs[len(definition.loops) :] if e.op == "load"]


def _row_loop(plan: Plan, stage: Stage, definition: Definition) -> int | None:
    choice, typical = plan.choices[definition], plan.typical[definition]
    outer = choice.order if choice.reduction_lanes and not choice.lanes else choice.order[:-1]
    if not outer or choice.tile:
        return None
    long = [i for i in outer if rounds(typical.loops[i]) > LONG_LOOP]
    return outer[0] if definition is stage.definitions[0] else (long or outer)[-1]


def _slides(reads: list[tuple[Expr, Expr]], axis: int, typical: Typical) -> bool:
    """`reads` pairs each load with the counter of its consumer's rows."""
    across = ((index, row) for read, row in reads for other, index in enumerate(read.args) if other != axis)
    if any(row in term.free and not _is_key(term) for index, row in across for term in terms_of(index)[0]):
        return False
    y = row_counter()
    windows = [interval(read.args[axis], frozenset([y]), {row: Interval(y, y)}) for read, row in reads]
    if not all(y in end.free and rises_with(end, y) for window in windows for end in window):
        return False
    (height,) = typical.values(replace([union(windows).extent], {y: const(TYPICAL_SIZE // 4)}))
    return height.range.hi <= _MAX_WINDOW


def _slides_along_batch(choice: Choice, reads: list[tuple[Expr, Expr]], typical: Typical) -> bool:
    """What is a batch to a stage may be the depth of a volume to its readers."""
    return bool(choice.batch) and _slides(reads, choice.batch[0], typical)


def _is_key(term: Expr) -> bool:
    """Whether it is loaded, and takes so few values that each row may as well hold them all."""
    return bool(term.arrays) and entries(term) <= _MAX_WINDOW


def _join(plan: Plan, stage: Stage, host: _Host) -> None:
    consumer, own = plan.choices[host[0].definitions[host[1]]], plan.choices[stage.definitions[0]]
    consumer.rows, consumer.jam = _row_loop(plan, host[0], host[0].definitions[host[1]]), None
    own.parallel, own.jam = [], None
    plan.hosts[stage] = host
