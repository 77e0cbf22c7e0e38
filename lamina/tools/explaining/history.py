"""Follows a program's stages through the image passes: where each came from, what it reads, and where it went."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects.builtin import FileLineColLoc, LocationAttr, ModuleOp

from lamina.analysis.algebra import replace
from lamina.analysis.cost import rounds
from lamina.analysis.expr import Array, Expr
from lamina.analysis.reader import Reader
from lamina.analysis.stages import Definition, Input, Pipeline, Repeat, Stage, walk
from lamina.analysis.typical import typical_definitions
from lamina.passes.image.instruments.probes import Part
from lamina.passes.image.outlining import sites


class Line(NamedTuple):
    file: str
    number: int


def lines_at(location: LocationAttr) -> list[Line]:
    return [Line(location.filename.data, location.line.data)] if isinstance(location, FileLineColLoc) else []


@dataclass
class Life:
    """Of one stage or input."""

    sources: list[str]
    is_input: bool = False
    points: int = 0  # in the box that its readers need
    hosts: Counter[Part] = field(default_factory=Counter[Part])  # once inlined: how often each one evaluates it
    is_rewritten: bool = False  # since then, as into a table, so that those counts no longer hold


class History:
    """Is shown the module once its calls have been dissolved, and again after each pass."""

    def __init__(self, module: ModuleOp, scalars: Mapping[str, float]) -> None:
        reader, self._scalars = Reader(module), scalars
        self._pipeline = reader.pipeline
        self.lives = {a.label: Life([], is_input=True) for a in self._pipeline.arguments if isinstance(a, Input)}
        self.lives |= {label: Life(sources) for label, sources in _sources(self._pipeline).items()}
        self._lines: dict[Part, list[Line]] = defaultdict(list)
        numbers = Counter[Stage]()
        for op, stage in reader.made.items():
            if isinstance(stage, Stage):
                self._lines[stage.label, numbers[stage]] = lines_at(op.location)
                numbers[stage] += 1

    def lines_of(self, part: Part) -> list[Line]:
        """The definition's own line, then those of the stages that were inlined into it."""
        return self._lines.get(part) or self._lines.get((part[0], 0), [])

    def hosts_of(self, label: str) -> list[str]:
        """The stored stages that an inlined one ended up in."""
        direct = (host for host, _ in self.lives[label].hosts)
        return list(dict.fromkeys(found for host in direct for found in self.hosts_of(host) or [host]))

    def follow(self, module: ModuleOp) -> None:
        before, self._pipeline = self._pipeline, Reader(module).pipeline
        old, new = {stage.label for stage in before.stages}, _sources(self._pipeline)
        if gone := {stage for stage in before.stages if stage.label not in new}:
            self._note_inlined(before, gone)
        born = [stage for stage in self._pipeline.stages if stage.label not in old]
        for stage in reversed(born):
            self._note_born(stage, new[stage.label])
        for label in old.intersection(new):
            life = self.lives[label]
            kept = [source for source in life.sources if source in new[label] or self.lives[source].hosts]
            life.sources = kept + [stage.label for stage in born if stage.label in new[label]]

    def finish(self) -> None:
        """Sizes the stages that are left."""
        definitions = self._at_real_sizes(self._pipeline)
        for stage in self._pipeline.stages:
            self.lives[stage.label].points = math.prod(map(rounds, definitions[stage.definitions[0]].loops))

    def _note_born(self, made: Stage, sources: list[str]) -> None:
        """A stage that a pass made has the lines of the stage that it is named after, or else of its first reader."""
        readers = [
            (stage.label, number)
            for stage in self._pipeline.stages
            for number, definition in enumerate(stage.definitions)
            if stage is not made and any(made in expr.arrays for expr in definition.exprs)
        ]
        namesake = made.label.rpartition(".")[0]
        origins = [*(part for part in readers if part[0] == namesake), (namesake, 0), *readers]
        self._lines[made.label, 0] = self.lines_of(next((part for part in origins if self.lines_of(part)), origins[0]))
        for life in self.lives.values():
            life.is_rewritten |= not life.hosts.keys().isdisjoint(readers)
        self.lives[made.label] = Life(sources)

    def _at_real_sizes(self, pipeline: Pipeline) -> dict[Definition, Definition]:
        symbols = (
            argument for argument in pipeline.arguments if isinstance(argument, Expr) and argument.op == "symbol"
        )
        known = {symbol: symbol.like(self._scalars[symbol.data.label]) for symbol in symbols}
        for site in sites(pipeline):
            site.transform(lambda exprs: replace(exprs, known))
        for stage in pipeline.stages:
            stage.extents = stage.extents and tuple(replace(stage.extents, known))
        return typical_definitions(pipeline)

    def _note_inlined(self, pipeline: Pipeline, gone: set[Stage]) -> None:
        definitions = self._at_real_sizes(pipeline)
        for stage in pipeline.stages:
            self.lives[stage.label].points = math.prod(map(rounds, definitions[stage.definitions[0]].loops))
            for number, definition in enumerate(() if stage in gone else stage.definitions):
                host, lines = definitions[definition], list(self.lines_of((stage.label, number)))
                for read in _reads_through(host, gone):
                    self.lives[read.data.label].hosts[stage.label, number] += _evaluations(read, host)
                    lines += self.lines_of((read.data.label, 0))
                self._lines[stage.label, number] = list(dict.fromkeys(lines))


def _sources(pipeline: Pipeline) -> dict[str, list[str]]:
    """What each stage reads. An array that a `repeat` carries stands for the stage that last filled it."""
    fillers: dict[Array, Array] = {}
    for carried in (c for step, _ in walk(pipeline.steps) if isinstance(step, Repeat) for c in step.carried):
        fillers |= {carried.current: carried.initial, carried.final: carried.next}
    sources: dict[str, list[str]] = {}
    for stage in pipeline.stages:
        read = (fillers.get(load.data, load.data) for definition in stage.definitions for load in definition.loads)
        sources[stage.label] = [a.label for a in dict.fromkeys(read) if isinstance(a, Stage | Input) and a is not stage]
    return sources


def _reads_through(host: Definition, inlined: set[Stage]) -> list[Expr]:
    """Each distinct read of those stages that the host holds once they have been inlined."""
    reads = [read for read in host.loads if read.data in inlined]
    seen = set(reads)
    for read in reads:
        inner = [load for load in read.data.definitions[0].loads if load.data in inlined]
        for found in replace(inner, dict(zip(read.data.axes, read.args, strict=True))):
            if found.op == "load" and found not in seen:
                seen.add(found)
                reads.append(found)
    return reads


def _evaluations(read: Expr, host: Definition) -> int:
    """It runs in each loop that it depends on, and in those around them."""
    inner = read.free - set(host.loops)
    depth = max((place + 1 for place, loop in enumerate(host.loops) if inner or loop in read.free), default=0)
    return math.prod(rounds(loop) for loop in (*host.loops[:depth], *inner) if loop.data.label != "round")
