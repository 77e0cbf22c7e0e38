"""The directives that place a stage and lay it out. They apply once every loop has its final name."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from lamina.analysis.bounds import Interval
from lamina.analysis.expr import Array, Expr, arrays_in, const
from lamina.analysis.schedule.levels import Level, Prefetch, Schedule
from lamina.analysis.schedule.loop_directives import loop_named
from lamina.analysis.schedule.loops import Kind, Nest
from lamina.analysis.stages import Grid, Stage, control_of, walk
from lamina.dialects.directives import Directive
from lamina.wording import each_of, one_of, quoted

_MAX_DEPTH = 48


def _axis(schedule: Schedule, stage: Stage, name: str, directive: Directive) -> int:
    names = [root.name for root in schedule.nests[stage][0].roots]
    if name not in names:
        help = f"its axes are {each_of(names)}" if names else "it is a single value"
        raise directive.error(f"`{stage.label}` has no axis `{name}`", help)
    return names.index(name)


def _check_own_storage(stage: Stage, directive: Directive) -> None:
    if stage.exported:
        cause = f"`{stage.label}` is a result, which is computed whole into its reader's array"
        raise directive.error(cause, f"apply `{directive.name}` to a stage that it reads")


def _level(schedule: Schedule, stage: Stage, directive: Directive, label: str, name: str) -> Level:
    """Of the host's definitions that have such a loop, the last one that leads to a read of the stage."""
    _check_own_storage(stage, directive)
    stages = list(schedule.nests)
    later = stages[stages.index(stage) + 1 :]
    if not (host := next((other for other in later if other.label == label), None)):
        readers = [other.label for other in later if stage in other.reads]
        cause = f"`{label}` is not a stored stage that comes after `{stage.label}`"
        raise directive.error(cause, f"`{stage.label}` is read by {each_of(readers)}" if readers else None)
    carriers: set[Array] = {stage}
    for other in later[: later.index(host)]:
        carriers |= {other} if not carriers.isdisjoint(other.reads) else set()
    reading = [nest for nest in schedule.nests[host] if any(carriers & e.arrays for e in nest.definition.exprs)]
    nests = reading or schedule.nests[host]
    nest = next((nest for nest in reversed(nests) if nest.find(name)), nests[-1])
    return Level(nest, loop_named(nest, name, directive))


def compute_root(schedule: Schedule, stage: Stage, directive: Directive) -> None:
    schedule.placements[stage].compute = None


def compute_at(schedule: Schedule, stage: Stage, directive: Directive, host: str, loop: str) -> None:
    schedule.placements[stage].compute = _level(schedule, stage, directive, host, loop)


def store_root(schedule: Schedule, stage: Stage, directive: Directive) -> None:
    schedule.placements[stage].store = None


def store_at(schedule: Schedule, stage: Stage, directive: Directive, host: str, loop: str) -> None:
    schedule.placements[stage].store = _level(schedule, stage, directive, host, loop)


def store_in(schedule: Schedule, stage: Stage, directive: Directive, memory: str) -> None:
    _check_own_storage(stage, directive)
    schedule.placements[stage].memory = memory


def fold_storage(schedule: Schedule, stage: Stage, directive: Directive, axis: str, size: int) -> None:
    _check_own_storage(stage, directive)
    schedule.placements[stage].folds[_axis(schedule, stage, axis, directive)] = size, directive


def reorder_storage(schedule: Schedule, stage: Stage, directive: Directive, *names: str) -> None:
    _check_own_storage(stage, directive)
    axes = [_axis(schedule, stage, name, directive) for name in names]
    if len(set(axes)) < len(axes):
        raise directive.error("`reorder_storage` lists an axis twice")
    placement = schedule.placements[stage]
    order = placement.storage_order = placement.storage_order or list(range(len(stage.axes)))
    for place, axis in zip(sorted(map(order.index, axes)), reversed(axes), strict=True):
        order[place] = axis


def bound(
    schedule: Schedule, stage: Stage, directive: Directive, axis: str, first: str | int, extent: str | int
) -> None:
    sizes = {size.data.label: size for size in schedule.pipeline.sizes}

    def value(given: str | int) -> Expr:
        if isinstance(given, int):
            return const(given)
        if given not in sizes:
            raise directive.error(f"`{given}` is not a size", one_of(given, sizes))
        return sizes[given]

    covered = Interval(value(first), value(first) + value(extent) - 1)
    schedule.placements[stage].bounds[_axis(schedule, stage, axis, directive)] = covered, directive


def prefetch(schedule: Schedule, stage: Stage, directive: Directive, label: str, *args: str | int) -> None:
    nest, names = schedule.nests[stage][directive.definition], [arg for arg in args if isinstance(arg, str)]
    at, ahead_in = (loop_named(nest, name, directive) for name in (names[0], names[-1]))
    rounds = next((arg for arg in args if isinstance(arg, int)), 1)
    array = _other_array(schedule, stage, directive, label)
    if nest.order.index(ahead_in) > nest.order.index(at):
        raise directive.error(f"`{ahead_in.name}` has no value yet in `{at.name}`", "look ahead in a loop around it")
    if len(ahead_in.axes) > 1 or nest.whole_of(ahead_in) not in nest.roots:
        raise directive.error(f"`{ahead_in.name}` is fused, so its rounds are no fixed distance apart")
    if _is_in_lanes(Level(nest, at)):
        raise directive.error(f"`{at.name}` runs in the lanes of a vector", "prefetch in a loop further out")
    schedule.prefetches[Level(nest, at)].append(Prefetch(array, ahead_in, rounds))


def read_ahead(schedule: Schedule, stage: Stage, directive: Directive, label: str, name: str) -> None:
    nest = schedule.nests[stage][directive.definition]
    if _is_in_lanes(level := Level(nest, loop_named(nest, name, directive))):
        raise directive.error(f"`{name}` runs in the lanes of a vector", "name a loop further out")
    schedule.read_ahead[level].append(_other_array(schedule, stage, directive, label))


def _other_array(schedule: Schedule, stage: Stage, directive: Directive, label: str) -> Grid:
    arrays = (*schedule.pipeline.arguments, *schedule.pipeline.stages)
    read = {array.label: array for array in arrays if isinstance(array, Grid) and array is not stage}
    if label not in read:
        raise directive.error(f"`{label}` is not an input or another stored stage", one_of(label, read))
    return read[label]


_PLACES = (compute_root, compute_at, store_root, store_at, store_in, fold_storage, reorder_storage, bound)
_ALL = (*_PLACES, prefetch, read_ahead)
STORAGE_DIRECTIVES: dict[str, Callable[..., None]] = {function.__name__: function for function in _ALL}


def _is_in_lanes(level: Level) -> bool:
    order = level.nest.order
    return any(level.nest.kind(loop) is Kind.vectorized for loop in order[: order.index(level.loop) + 1])


def check_levels(schedule: Schedule) -> None:
    """Refuses a stage that would not exist yet where it is read, or whose storage tasks would share."""
    holders, readers = dict(walk(schedule.pipeline.steps)), defaultdict[Array, list[Nest]](list)
    needed_first: set[Array] = set()
    for step in holders:
        for nest in schedule.nests[step] if isinstance(step, Stage) else ():
            for array in arrays_in(nest.definition.exprs) - {nest.stage}:
                readers[array].append(nest)
        bounds = control_of(step) if not isinstance(step, Stage) else step.bounds
        needed_first.update(*(expr.arrays - {step} for expr in bounds))
    for stage, placement in reversed(schedule.placements.items()):
        if level := placement.compute:
            directive = placement.causes["compute_at"]
            if stage in needed_first or holders[stage] is not holders[level.nest.stage]:
                why = (
                    "bounds a loop or decides a check" if stage in needed_first else "is across the edge of a `repeat`"
                )
                cause = f"`{stage.label}` {why}, so it cannot be computed inside `{level.nest.stage.label}`"
                raise directive.error(cause, "use `compute_root()`")
            if any(prefetch.array is stage for each in schedule.prefetches.values() for prefetch in each):
                raise directive.error(
                    f"`{stage.label}` is prefetched, so it must be computed first", "use `compute_root()`"
                )
            if sum(1 for _ in schedule.around(level)) > _MAX_DEPTH:
                cause = f"`{stage.label}` would be inside more than {_MAX_DEPTH} loops"
                raise directive.error(cause, "compute it, or a stage that reads it, further out")
            _check_readers(schedule, stage, level, readers[stage], directive)
        _check_storage(schedule, stage)


def _check_readers(schedule: Schedule, stage: Stage, level: Level, readers: Sequence[Nest], cause: Directive) -> None:
    def levels_around(nest: Nest) -> list[Level]:
        innermost = Level(nest, nest.order[-1]) if nest.order else schedule.placements[nest.stage].compute
        return list(schedule.around(innermost))

    arounds = [levels_around(nest) for nest in readers]
    outsider = next((nest for nest, around in zip(readers, arounds, strict=True) if level not in around), None)
    if outsider or _is_in_lanes(level):
        shared = [each for each in reversed(arounds[0]) if all(each in around for around in arounds)]
        legal = [f"compute_at{each}" for each in shared if not _is_in_lanes(each) and "." not in each.loop.name]
        why = (
            f"`{outsider.title}` reads it outside that loop" if outsider else "that loop runs in the lanes of a vector"
        )
        help = f"it can be placed with {quoted(['compute_root()', *legal])}"
        raise cause.error(
            f"`{stage.label}` cannot be computed in `{level.loop.name}` of `{level.nest.title}`: {why}", help
        )


def _check_storage(schedule: Schedule, stage: Stage) -> None:
    placement = schedule.placements[stage]
    if not (directive := placement.causes.get("store_at") or placement.causes.get("store_root")):
        placement.store = placement.compute
        return
    around: list[Level | None] = [*schedule.around(placement.compute), None]
    tasks = next((level for level in around if level and level.nest.kind(level.loop).is_shared_out), None)
    legal = around[: around.index(tasks) + 1]
    if placement.store not in legal:
        cause = f"`{stage.label}` must be stored in or around the loop where it is computed"
        if tasks and placement.store in around:
            name, kind = tasks.loop.name.removesuffix(".task"), tasks.nest.kind(tasks.loop)
            writers = "tasks of the parallel loop" if kind is Kind.parallel else f"{kind.name}s of"
            cause = f"a race: the {writers} `{name}` would all write one `{stage.label}`"
        spelled = [
            f"store_at{level}" if level else "store_root()"
            for level in reversed(legal)
            if not level or "." not in level.loop.name
        ]
        raise directive.error(cause, f"it can be stored with {quoted(spelled)}")
