"""Writes the autoscheduler's choices as the directives that a user would."""

from collections.abc import Iterator, Mapping, Sequence

from lamina.analysis.bounds import Interval, greatest
from lamina.analysis.cost import LONG_LOOP
from lamina.analysis.schedule.loop_directives import vectorizable_generators
from lamina.analysis.schedule.loops import Nest
from lamina.analysis.stages import Stage
from lamina.dialects.directives import Directive
from lamina.dialects.labels import Names
from lamina.passes.image.autoschedule.choices import Choice, Plan

_Call = tuple[str | int, ...]  # a directive's name, then its arguments


def spelled(plan: Plan, placed: Mapping[Stage, Sequence[Directive]]) -> Iterator[Directive]:
    """`placed` has the levels of the stages that follow the user's."""
    nests = {
        (stage, number): _Loops(plan, Nest.plain(stage, number))
        for stage in plan.stages
        for number in range(len(stage.definitions))
    }
    for stage in plan.stages:
        yield from placed.get(stage, ())
        if host := plan.hosts.get(stage):
            calls = nests[host].levels()
        elif host := plan.panels.get(stage):
            calls: list[_Call] = [("compute_at", host[0].label, nests[host].tile)]
        else:
            calls = [] if stage in placed else [("compute_root",)]
        if (order := plan.storage_orders.get(stage, [])) != sorted(order):
            calls.append(("reorder_storage", *(nests[stage, 0].names[axis] for axis in reversed(order))))
        for number in range(len(stage.definitions)):
            for name, *args in (*([] if number else calls), *nests[stage, number].calls):
                yield Directive(stage.label, number, str(name), tuple(args))


class _Loops:
    """The directives for one definition's loops."""

    def __init__(self, plan: Plan, nest: Nest) -> None:
        self.nest, self.choice = nest, plan.choices[nest.definition]
        self.tile = ""
        self.names = [root.name for root in nest.roots]
        self._new, self.calls = Names([*self.names, *nest.generators()]).new, list[_Call]()
        bounds = plan.boxes[nest.stage] if not nest.number else [Interval(*loop.args) for loop in nest.definition.loops]
        long = [axis for axis in self.choice.unroll if greatest(bounds[axis].extent).range.hi > LONG_LOOP]
        self.order = self._spell(self.choice, long)

    def levels(self) -> list[_Call]:
        """For a stage that slides along this definition's rows."""
        assert self.choice.rows is not None
        host, rows = self.nest.stage.label, self.names[self.choice.rows]
        outside = self.order[: self.order.index(rows)]
        return [("store_at", host, outside[-1]) if outside else ("store_root",), ("compute_at", host, rows)]

    def _spell(self, choice: Choice, long: Sequence[int]) -> list[str]:
        """Gives the loops' names, outermost first. Those in `long` were to be unrolled, but at some sizes cannot be."""
        names, calls, current = self.names, self.calls, list(self.names)
        lanes = choice.lanes or 1
        channel = names[-1] if long and choice.lanes and choice.unroll == [len(names) - 1] else None
        unrolled = [names[axis] for axis in choice.unroll if axis not in long]
        order = [names[axis] for axis in (*choice.order[:-1], *(() if channel else long), *choice.order[-1:])]
        pieces: list[str] = []

        def split(directive: str, name: str, suffix: str, *factor: int) -> None:
            pieces.append(self._new(f"{name}_{suffix}"))
            current.insert(current.index(name), pieces[-1])
            calls.append((directive, name, pieces[-1], name, *factor))

        batch = [names[axis] for axis in choice.batch]
        for axis in choice.parallel:
            split("distribute", names[axis], "task")
        tasks = list(pieces)
        if choice.tile:
            split("split_evenly" if choice.lanes else "split", order[-1], "tile", choice.tile)
            self.tile = pieces[-1]
        if choice.jam and lanes > 1 and not long:
            unrolled.insert(0, self._new(f"{order[-2]}_jam"))
            current.insert(current.index(order[-2]) + 1, unrolled[0])
            calls.append(("split", order[-2], order[-2], unrolled[0], choice.jam))
        if choice.band:
            order.insert(-1, self._new(f"{order[-2]}_band"))
            current.insert(current.index(order[-3]) + 1, order[-2])
            calls.append(("split", order[-3], order[-3], order[-2], choice.band))
        scanned = [] if choice.scan is None else [names[choice.scan]]
        wanted = [*tasks, *batch, *pieces[len(tasks) :], *order, *scanned, *([channel] if channel else []), *unrolled]
        if wanted != current:
            calls.append(("reorder", *reversed(wanted)))
        if len(tasks) > 1:
            calls.append(("fuse", *reversed(tasks), self._new("task")))
        if channel and lanes > 1:
            order[-1] = self._new(f"{order[-1]}_{channel}")
            calls.append(("fuse", channel, wanted[-2], order[-1]))
        if lanes > 1:
            calls.append(("vectorize", order[-1], lanes))
        elif (choice.reduction_lanes or 1) > 1:
            calls.extend(
                ("vectorize", name, choice.reduction_lanes or 1) for name in vectorizable_generators(self.nest)
            )
        if choice.period > 1:
            calls.append(("unroll", order[-1], choice.period))
        calls.extend(("vectorize" if choice.has_records else "unroll", name) for name in unrolled)
        calls.extend(("prefetch", array.label, order[-1], order[0], rounds) for array, rounds in choice.prefetches)
        return wanted
