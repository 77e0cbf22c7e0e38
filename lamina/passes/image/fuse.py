"""Computes producers a few rows at a time, inside their consumer's loop over rows."""

from collections import Counter, defaultdict

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.analysis.algebra import replace
from lamina.analysis.bounds import Interval, interval, restricted, rises_with, union
from lamina.analysis.cost import TYPICAL_SIZE, Typical
from lamina.analysis.expr import Array, Expr, const, loads_in
from lamina.analysis.reader import read_pipeline
from lamina.analysis.schedule import schedule_of, set_schedule
from lamina.analysis.stages import Definition, Stage, control_of, row_counter, walk

_MAX_GROUP = 24  # each stage adds to the rows that neighbouring strips both compute
_MAX_WINDOW = 64

_Host = tuple[Stage, int]  # a stage, and the number of one of its definitions


class FusePass(ModulePass):
    """A stage joins a group if only that group reads it, through a short window of rows that slides one way."""

    name = "image-fuse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pipeline = read_pipeline(op)
        typical, sizes = Typical(pipeline), Counter[_Host]()
        holders = dict(walk(pipeline.steps))
        readers: dict[Array, list[tuple[Expr, _Host | None, Expr | None]]] = defaultdict(list)
        for stage in reversed(holders):
            if not isinstance(stage, Stage):
                for read in loads_in(control_of(stage)):
                    readers[read.data].append((read, None, None))
                continue
            hosts = {host for _, host, _ in readers[stage]}
            host = hosts.pop() if len(hosts) == 1 and not stage.is_whole else None
            axis, reads = _row_loop(stage, stage.definitions[0]), [(r, row) for r, _, row in readers[stage] if row]
            has_room = host and sizes[host] < _MAX_GROUP and holders[host[0]] is holders[stage]
            if host and has_room and axis is not None and _slides(reads, axis, typical):
                sizes[host] += 1
                _join(stage, axis, host)
            else:
                host = None
            for number, definition in enumerate(stage.definitions):
                row = _row_loop(stage, definition)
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


def _row_loop(stage: Stage, definition: Definition) -> int | None:
    schedule = schedule_of(definition)
    outer = schedule.order if schedule.reduction_lanes and not schedule.lanes else schedule.order[:-1]
    return outer[0 if definition is stage.definitions[0] else -1] if outer and not schedule.tile else None


def _slides(reads: list[tuple[Expr, Expr]], axis: int, typical: Typical) -> bool:
    """`reads` pairs each load with the counter of its consumer's rows."""
    if any(row in index.free for read, row in reads for other, index in enumerate(read.args) if other != axis):
        return False
    y = row_counter()
    windows = [interval(read.args[axis], frozenset([y]), {row: Interval(y, y)}) for read, row in reads]
    if not all(y in end.free and rises_with(end, y) for window in windows for end in window):
        return False
    (height,) = typical.values(replace([union(windows).extent], {y: const(TYPICAL_SIZE // 4)}))
    return height.range.hi <= _MAX_WINDOW


def _join(stage: Stage, axis: int, host: _Host) -> None:
    consumer = host[0].definitions[host[1]]
    schedule = schedule_of(consumer)
    schedule.rows, schedule.jam = _row_loop(host[0], consumer), None
    set_schedule(consumer, schedule)
    schedule = schedule_of(stage.definitions[0])
    schedule.host, schedule.host_definition, schedule.row_axis = host[0].label, host[1], axis
    schedule.parallel = schedule.jam = None
    set_schedule(stage.definitions[0], schedule)
