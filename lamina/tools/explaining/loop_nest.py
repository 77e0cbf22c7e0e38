"""A schedule as indented loops."""

import itertools
from collections.abc import Iterator, Sequence

from lamina.analysis.schedule.levels import Level, Schedule
from lamina.analysis.schedule.loops import Kind, Loop, Nest, Sizing
from lamina.analysis.stages import Launch, Repeat, Stage, Step
from lamina.passes.image.instruments.probes import NO_PART, Part

Lines = Iterator[tuple[str, Part]]


def loop_nest(schedule: Schedule) -> Lines:
    """Each line, with the definition that it belongs to. The pieces for borders and short vectors are left out."""
    return _steps(schedule, schedule.pipeline.steps, "")


def _steps(schedule: Schedule, steps: Sequence[Step], indent: str) -> Lines:
    for step in steps:
        if isinstance(step, Repeat):
            yield f"{indent}repeat:", NO_PART
            yield from _steps(schedule, step.steps, indent + "  ")
        elif isinstance(step, Launch):
            yield f"{indent}{step.label} = {step.kernel}(...)", NO_PART
        elif isinstance(step, Stage) and not schedule.placements[step].compute:
            inside = [inner for nest in schedule.nests[step] for inner in schedule.computed_in(nest)]
            yield from _buffers(schedule, [step, *inside], None, indent)
            yield from _stage(schedule, step, indent)


def _buffers(schedule: Schedule, stages: Sequence[Stage], level: Level | None, indent: str) -> Lines:
    for stage in stages:
        if schedule.placements[stage].store == level and stage.axes and not stage.exported:
            yield f"{indent}allocate {stage.label}", (stage.label, 0)


def _stage(schedule: Schedule, stage: Stage, outer_indent: str) -> Lines:
    for nest in schedule.nests[stage]:
        part, indent, lanes = (stage.label, nest.number), outer_indent, _unnamed_lanes(schedule, nest)
        for loop in (loop for loop in nest.order if loop not in lanes.values()):
            yield f"{indent}{_heading(nest, loop, lanes.get(loop))}:", part
            level, indent = Level(nest, loop), indent + "  "
            yield from ((f"{indent}prefetch {each.array.label}", part) for each in schedule.prefetches[level])
            yield from _buffers(schedule, schedule.inside[level], level, indent)
            for producer in schedule.computed_at(level):
                yield from _stage(schedule, producer, indent)
        yield indent + _statement(nest), part


def _unnamed_lanes(schedule: Schedule, nest: Nest) -> dict[Loop, Loop]:
    """The loop that `vectorize(x, n)` made, by the `x` just outside it. The two are shown as one."""
    return {
        outer: inner
        for outer, inner in itertools.pairwise(nest.order)
        if inner.name == f"{outer.name}.vectorized" and not schedule.is_occupied(Level(nest, outer))
    }


def _heading(nest: Nest, loop: Loop, lanes: Loop | None) -> str:
    kind, words = nest.kind(loop), ["for", loop.name]
    if lanes:
        words[-1] += f", {nest.most_rounds(lanes)} lanes at a time"
    elif rounds := nest.most_rounds(loop):
        words.append(f"< {rounds}")
    elif shares := [piece is split.outer for piece, split in nest.splits_above(loop) if split.sizing is Sizing.tasks]:
        words.append("in tasks" if shares[0] else "in the task")
    return " ".join([kind.name] * (kind is not Kind.serial) + words)


def _statement(nest: Nest) -> str:
    names = {counter: root.name for counter, root in zip(nest.definition.loops, nest.roots, strict=True)}
    indices = ", ".join(names.get(index, "...") for index in nest.definition.indices)
    text = f"{nest.stage.label}[{indices}] = ..." if indices else f"{nest.stage.label} = ..."
    for name, label in nest.generators().items():
        text += f" for {name}" + (f", {n} lanes at a time" if (n := nest.generator_lanes.get(label)) else "")
    return f"{text}  # update({nest.number - 1})" if nest.number else text
