"""How loops in blocks and in threads may nest, for them to be the grid of one kernel."""

from lamina.analysis.schedule.levels import Schedule
from lamina.analysis.schedule.loop_directives import check_inside
from lamina.analysis.schedule.loops import Kind, Nest

_OWNERS = {Kind.parallel: "one task", Kind.block: "one block", Kind.thread: "one thread"}


def check_grids(schedule: Schedule) -> None:
    for stage, nests in schedule.nests.items() if schedule.pipeline.device else ():
        for nest in nests:
            _check_grid(nest, schedule.scope(schedule.placements[stage].compute))


def _check_grid(nest: Nest, scope: Kind | None) -> None:
    tasks, blocks, threads = map(nest.loops_of, _OWNERS)
    if tasks and (blocks or threads):
        cause = f"`{nest.title}` has both a parallel loop and loops in blocks or threads"
        raise nest.causes[tasks[0]].error(cause, "use `gpu_blocks` in the place of `parallel`")
    for loops in (loops for loops in (blocks, threads) if loops):
        kind, cause = nest.kind(loops[0]), nest.causes[loops[-1]]
        if scope and (kind, scope) != (Kind.thread, Kind.block):
            why = f"`{nest.title}` is computed by {_OWNERS[scope]}, so `{loops[-1].name}` cannot be {kind.value}"
            raise cause.error(why, "compute it further out, or leave that loop serial")
        spanned = nest.order[nest.order.index(loops[0]) : nest.order.index(loops[-1])]
        if stray := next((loop for loop in spanned if loop not in loops), None):
            why = f"the loops {kind.value} of `{nest.title}` must be side by side, but `{stray.name}` is among them"
            raise cause.error(why, "`reorder` the loops")
    if threads:
        check_inside(nest, threads[0], blocks, nest.causes[threads[0]])
    if nest.is_atomic and (lanes := nest.loops_of(Kind.vectorized)):
        raise nest.causes[lanes[0]].error(f"`{nest.title}` is atomic, so it cannot be vectorized", "use `unroll`")
