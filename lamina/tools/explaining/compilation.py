"""Compiles a program as usual, keeping what there is to see on the way."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

from xdsl.dialects.builtin import LocationAttr, ModuleOp, i1
from xdsl.ir import Operation

from lamina import compiler, text
from lamina.analysis.expr import Array
from lamina.analysis.reader import read_pipeline
from lamina.analysis.schedule.replay import replay
from lamina.analysis.stages import Launch, walk
from lamina.backends import llvm
from lamina.dialects import facts
from lamina.dialects.directives import directives_of, printable, to_text
from lamina.dialects.regions import ops_directly_in
from lamina.passes import ops
from lamina.passes.hpvm.merge_nodes import MergeNodesPass
from lamina.passes.image.instruments.origins import LocatePass, inherit_locations, part_at
from lamina.passes.image.instruments.probes import NO_PART, Part
from lamina.passes.image.lowering.to_affine import ImageToAffinePass
from lamina.tools.explaining.history import History, Line, lines_at
from lamina.tools.explaining.layers import Layers
from lamina.tools.explaining.loop_nest import loop_nest
from lamina.tools.workload import Workload

_NOTABLE_SHARE = 0.2

Listing = list[tuple[str, list[Line]]]
"""Lines of text, each with the source lines that it is there for."""


class Compilation:
    """`scheduled` is the module just before it leaves the `image` level. Clone it to go on from there."""

    def __init__(self, workload: Workload) -> None:
        self.workload, module = workload, workload.module()
        self._levels: dict[str, ModuleOp] = {}
        self.layers, history = Layers(module, workload.scalars), None
        for step in compiler.passes_for(module, "affine", workload.request.target):
            if isinstance(step, ImageToAffinePass):
                break
            if (level := facts.get(module, facts.LEVEL)) not in self._levels:
                self._levels[level] = module.clone()
            compiler.run_passes(module, [step])
            self.layers.follow(step, module)
            if history:
                history.follow(module)
            elif isinstance(step, MergeNodesPass):
                history = History(module, workload.scalars)
        assert history
        history.finish()
        self.history, self.scheduled = history, module
        self._every_level = [level for level in facts.LEVELS if level != "gpu" or facts.target(module).device]
        self.schedule = replay(read_pipeline(module), directives_of(module))
        self.launches = [step for step, _ in walk(self.schedule.pipeline.steps) if isinstance(step, Launch)]

    def schedule_text(self) -> str:
        return to_text(self.workload.signature.name, printable(self.scheduled), self.schedule.pipeline.device)

    def schedule_listing(self) -> Listing:
        """An indented line that starts with a dot goes on with the subject before."""
        parts = {f"  {n.title}.": (n.stage.label, n.number) for nests in self.schedule.nests.values() for n in nests}
        parts |= {f"  {label}.": (label, 0) for label in self.history.lives}
        listing, part = Listing(), NO_PART
        for line in self.schedule_text().splitlines():
            if not line.lstrip().startswith("."):
                part = parts.get(max(filter(line.startswith, parts), key=len, default=""), NO_PART)
            listing.append((line, self.history.lines_of(part)[:1]))
        return listing

    def loops(self) -> Listing:
        return [(line, self.history.lines_of(part)) for line, part in loop_nest(self.schedule)]

    @cached_property
    def tables(self) -> set[Array]:
        """The stages of one axis that are read at an index which comes from data."""
        reads = ((stage, read) for stage in self.schedule.nests for part in stage.definitions for read in part.loads)
        return {r.data for stage, r in reads if len(r.args) == 1 and r.args[0].arrays and r.data is not stage}

    def at_level(self, level: str) -> ModuleOp:
        """The module at that level, with a location on each op."""
        if level not in self._levels:
            above = self._every_level[self._every_level.index(level) - 1]
            module = self._levels[level] = (self.scheduled if level == "affine" else self.at_level(above)).clone()
            target = self.workload.request.target
            for step in [LocatePass()] if level == "affine" else compiler.passes_for(module, level, target):
                compiler.run_passes(module, [step])
                inherit_locations(module)
        return self._levels[level]

    def listings(self) -> dict[str, Listing]:
        """The program in each form that `lamina compile --emit` prints."""
        levels = self._every_level[self._every_level.index(next(iter(self._levels))) :]
        found = {level: text.located_lines(self.at_level(level)) for level in levels}
        found["llvm-ir"], found["asm"] = llvm.located_listings(self.at_level("llvm"))
        return {form: [(line, self._lines_at(location)) for line, location in found[form]] for form in found}

    def _lines_at(self, location: LocationAttr) -> list[Line]:
        return self.history.lines_of(part) if (part := part_at(location)) else lines_at(location)

    @cached_property
    def lanes(self) -> dict[Part, str]:
        """For each definition with vector code, the lanes and their types, the most used first."""
        counts: dict[Part, Counter[tuple[int, str]]] = defaultdict(Counter)
        for op in _on_usual_path(self.at_level("vector")):
            computes = op.name.startswith(("arith.", "math.")) and len(op.operands) > 1
            if (computes or op.name == "vector.store") and (part := part_at(op.location)):
                value = op.operands[-1 if computes else 0]
                if (lanes := ops.lanes_of(value)) and ops.element_of(value) != i1:
                    counts[part][lanes, str(ops.element_of(value))] += 1
        return {part: _describe_lanes(kinds) for part, kinds in counts.items()}


def _on_usual_path(parent: Operation) -> Iterator[Operation]:
    """All the ops but those of the slow paths of math functions."""
    for op in ops_directly_in(parent):
        yield op
        if not (op.name == "scf.if" and any(map(ops.lanes_of, op.results))):
            yield from _on_usual_path(op)


def _describe_lanes(uses: Counter[tuple[int, str]]) -> str:
    common = [kind for kind, count in uses.most_common() if count >= _NOTABLE_SHARE * max(uses.values())]
    return f"{common[0][0]} x {', '.join(dict.fromkeys(element for _, element in common))}"
