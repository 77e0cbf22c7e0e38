"""What a schedule refers to by name, and so what a rewrite has to leave in place."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from lamina.analysis.schedule.loops import Nest
from lamina.analysis.stages import Pipeline, Stage
from lamina.dialects.directives import Directive, Kind
from lamina.dialects.labels import owners

Mention = tuple[str, int | None, str]
"""A stage, one of its definitions or `None` for any, and the name of a loop there."""


class Mentions:
    """Those that hold in a pipeline as it is now."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.mentioned, stages = pipeline.mentioned, _needed_stages(pipeline)
        self.readers = {stage.label: {stage.label} for stage in stages if stage.label in self.mentioned}
        for stage in stages:
            for array in (array for array in stage.reads if array.label in self.readers):
                self.readers[array.label].add(stage.label)
        nests, reshaping = self._nests(stages), [each for each in pipeline.directives if each.name != "vectorize"]
        self.wanted, self.present = set(_named(pipeline.directives)), set(_present(nests))
        self.own_loops = {(nest.stage.label, nest.number, root.name) for nest in nests for root in nest.roots}
        # Whoever factors a definition, or moves one of its generators' loops, counts on all its other loops too.
        moved, factored = set(_named(reshaping)), {each[:2] for each in reshaping if each.name == "rfactor"}
        for nest in nests:
            key, generators = (nest.stage.label, nest.number), nest.generators()
            if key in factored or any((*key, name) in moved for name in generators):
                self.wanted.update((*key, name) for name in (*generators, *(root.name for root in nest.roots)))

    def _nests(self, stages: Sequence[Stage]) -> list[Nest]:
        return [Nest.plain(s, n) for s in stages if s.label in self.readers for n in range(len(s.definitions))]

    def broken_in(self, rewritten: Pipeline) -> set[str]:
        """The labels of the stages whose rewriting took away something that is mentioned."""
        stages = _needed_stages(rewritten)
        labels, present = {stage.label for stage in stages}, set(_present(self._nests(stages)))
        broken = {label for label, _, _ in (self.wanted & self.present) - present}
        broken.update(*(readers for label, readers in self.readers.items() if label not in labels))
        # New loops may have the names of old ones, so it takes a mention of something new to accept them.
        new = [owner for label in (labels & self.mentioned) - self.readers.keys() for owner in owners(label)]
        accepted = {*new, *(label for label, _, _ in (self.wanted & present) - self.present)}
        addressed = {(label, number) for label, number, _ in self.wanted if label not in accepted}
        broken.update(label for label, number, _ in self.own_loops - present if (label, number) in addressed)
        return broken


def _needed_stages(pipeline: Pipeline) -> list[Stage]:
    needed = pipeline.needed
    return [stage for stage in pipeline.stages if stage in needed]


def _named(directives: Sequence[Directive]) -> Iterator[Mention]:
    """Less the loops that directives make."""
    made: dict[tuple[str, int | None], set[str]] = defaultdict(set)
    for directive in sorted(directives, key=lambda each: each.host is not None):
        label, number = (directive.host, None) if directive.host else (directive.stage, directive.definition)
        names = directive.names(Kind.loop)
        yield from ((label, number, name) for name in names if name not in made[label, number])
        for number in (directive.definition, None):
            made[directive.stage, number].update(directive.names(Kind.new))


def _present(nests: Sequence[Nest]) -> Iterator[Mention]:
    for nest in nests:
        for name in (*(root.name for root in nest.roots), *nest.generators()):
            yield from ((nest.stage.label, number, name) for number in (nest.number, None))
