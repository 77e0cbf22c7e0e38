"""What a schedule refers to by name, and so what a rewrite has to leave in place."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from lamina.analysis.expr import postorder
from lamina.analysis.stages import Definition, Pipeline, Stage
from lamina.dialects import labels
from lamina.dialects.directives import Directive, Kind


class Mentions:
    """Those that hold in a pipeline as it is now."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.wanted = _wanted_names(pipeline.directives)
        stages, mentioned = _needed_stages(pipeline), pipeline.mentioned
        self.readers = {stage.label: {stage.label} for stage in stages if stage.label in mentioned}
        self.placed = {directive.stage for directive in pipeline.directives if directive.name == "compute_at"}
        self.known = {stage.label for stage in stages} | mentioned
        self.names = set(self._names_in(stages))
        for stage in stages:
            for array in (array for array in stage.reads if array.label in self.readers):
                self.readers[array.label].add(stage.label)

    def _names_in(self, stages: Iterable[Stage]) -> Iterator[tuple[str, int | None, str]]:
        for stage in (stage for stage in stages if stage.label in self.readers):
            for number, definition in enumerate(stage.definitions):
                names = _names(definition)
                yield from (
                    (stage.label, n, name) for n in (number, None) for name in names & self.wanted[stage.label, n]
                )

    def broken_in(self, rewritten: Pipeline) -> set[str]:
        """The labels of the stages whose rewriting took away something that is mentioned."""
        stages = _needed_stages(rewritten)
        broken = {label for label, _, _ in self.names - set(self._names_in(stages))}
        for label in self.readers.keys() - {stage.label for stage in stages}:
            broken |= self.readers[label]
        # A new stage with updates cannot be inlined, so it would stand between a placed stage and its host.
        for stage in (stage for stage in stages if stage.label not in self.known and len(stage.definitions) > 1):
            broken.update(*(self.readers.get(array.label, ()) for array in stage.reads if array.label in self.placed))
        return broken


def _needed_stages(pipeline: Pipeline) -> list[Stage]:
    needed = pipeline.needed
    return [stage for stage in pipeline.stages if stage in needed]


def _wanted_names(directives: Iterable[Directive]) -> dict[tuple[str, int | None], set[str]]:
    """The loops and arrays that they name in each definition. `None` stands for any definition of a host."""
    wanted: dict[tuple[str, int | None], set[str]] = defaultdict(set)
    made: dict[str, set[str]] = defaultdict(set)
    for directive in sorted(directives, key=lambda each: each.host is not None):
        label, number = (directive.host, None) if directive.host else (directive.stage, directive.definition)
        wanted[label, number] |= (
            set(directive.names(Kind.loop)) - made[label if number is None else f"{label} {number}"]
        )
        wanted[label, number].update(directive.names(Kind.stage) if directive.name == "prefetch" else ())
        for key in (label, f"{label} {number}"):
            made[key].update(directive.names(Kind.new))
    return wanted


def _names(definition: Definition) -> set[str]:
    reductions = (expr for expr in postorder(definition.exprs) if expr.op == "reduce" and expr.data != "median")
    generators = dict.fromkeys(loop.data.label for reduce in reductions for loop in reduce.args[2:])
    names: set[str] = set()
    for label in (*(loop.data.label for loop in definition.loops), *generators):
        names.add(labels.distinct(label, names))
    return names | {array.label for expr in definition.exprs for array in expr.arrays}
