"""The facts about each stage, as a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lamina.analysis.stages import Stage
from lamina.passes.image.instruments.counts import Counts
from lamina.passes.image.instruments.probes import NO_PART, Part
from lamina.tools.explaining import tables
from lamina.tools.explaining.compilation import Compilation


class Row(NamedTuple):
    part: Part
    cells: dict[str, str]  # by heading


@dataclass
class Report:
    """`counts` is None if the call failed, and `seconds` if it was not timed."""

    compilation: Compilation
    counts: Counts | None
    seconds: dict[Part, float] | None = None

    def rows(self) -> list[Row]:
        """One for each definition of a stored stage, after those of the stages that were inlined into it."""
        lives, rows = self.compilation.history.lives, list[Row]()
        inlined = [label for label, life in lives.items() if life.hosts]
        for stage in self.compilation.schedule.nests:
            for label in [label for label in inlined if stage.label in self.compilation.history.hosts_of(label)]:
                rows.append(Row((label, 0), self._inlined(label)))
                inlined.remove(label)
            rows += [Row((stage.label, n), self._stored(stage, n)) for n in range(len(stage.definitions))]
        if launches := [(launch.label, 0) for launch in self.compilation.launches]:
            rows.append(Row(NO_PART, {"stage": "(kernels)", **self._time(*launches)}))
        if self.seconds and self.seconds[NO_PART] >= 0.01 * sum(self.seconds.values()):
            rows.append(Row(NO_PART, {"stage": "(checks and the rest)", **self._time(NO_PART)}))
        return rows

    def headings(self) -> list[str]:
        measured = ["evaluations", "per point"] * bool(self.counts) + ["ms", "share"] * bool(self.seconds)
        return ["stage", "lanes", "computed", "storage", *measured]

    def notes(self) -> list[str]:
        notes: list[str] = []
        if self.seconds:
            notes.append(f"A call takes {1e3 * sum(self.seconds.values()):.3f} ms.")
        if self.counts:
            aside = ", less what kernels allocate for themselves" * bool(self.compilation.launches)
            notes.append(f"Peak storage is {size_of(self.counts.peak_bytes)}, with one task running{aside}.")
            if calls := [f"{name} {number:,} times" for name, number in sorted((+self.counts.math_calls).items())]:
                notes.append(f"The code evaluates {', '.join(calls)}.")
            if any(row.cells.get("evaluations", "").startswith("~") for row in self.rows()):
                notes.append("~ counts the reads of an inlined stage, some of which unrolled points may share.")
        return notes

    def per_point(self, label: str) -> float:
        """Evaluations of the stage's first definition for each point that is needed of it."""
        assert self.counts
        life = self.compilation.history.lives[label]
        if life.hosts:
            return max(self._inlined_evaluations(label) / max(life.points, 1), 1)
        return self.counts.evaluations[label, 0] / max(life.points * self._rounds(label), 1)

    def _is_countable(self, label: str) -> bool:
        life = self.compilation.history.lives[label]
        return not life.is_rewritten and all(self._is_countable(host) for host, _ in life.hosts)

    def _rounds(self, label: str) -> int:
        assert self.counts
        return max(self.counts.rounds.get(host, 0) for host in self.compilation.history.hosts_of(label) or [label])

    def _inlined_evaluations(self, label: str) -> float:
        """In one round of any `repeat`."""
        hosts = self.compilation.history.lives[label].hosts
        return sum(reads * (1 if number else self.per_point(host)) for (host, number), reads in hosts.items())

    def _inlined(self, label: str) -> dict[str, str]:
        cells = {"stage": label, "computed": f"inlined in {_some(self.compilation.history.hosts_of(label))}"}
        if self.counts and self._is_countable(label):
            cells["evaluations"] = f"~{self._inlined_evaluations(label) * self._rounds(label):,.0f}"
            cells["per point"] = f"~{self.per_point(label):.2f}"
        return cells

    def _stored(self, stage: Stage, number: int) -> dict[str, str]:
        schedule, part = self.compilation.schedule, (stage.label, number)
        cells = {"stage": schedule.nests[stage][number].title, "lanes": self.compilation.lanes.get(part, "scalar")}
        if not number:
            level = schedule.placements[stage].compute
            cells["computed"] = f"at {level}" if level else "root"
            cells["storage"] = self._storage(stage)
        if self.counts:
            cells["evaluations"] = f"{self.counts.evaluations[part]:,}"
            if not number and self.counts.evaluations[part]:
                cells["per point"] = f"{self.per_point(stage.label):.2f}"
        return cells | self._time(part)

    def _storage(self, stage: Stage) -> str:
        schedule = self.compilation.schedule
        placement, axes = schedule.placements[stage], schedule.nests[stage][0].roots
        if stage in schedule.pipeline.outputs:
            return f"{stage.element.name} output"
        words = [f"{stage.stored_as.name}{' table' * (stage in self.compilation.tables)}"]
        if self.counts and stage.label in self.counts.stored_bytes:
            words.append(size_of(self.counts.stored_bytes[stage.label]))
            words += [f"{axes[axis].name} folded to {n}" for axis, n in self.counts.folds[stage.label].items()]
        words += [f"at {placement.store}" if placement.store else "root"] * (placement.store != placement.compute)
        return ", ".join([*words, *filter(None, [placement.memory])])

    def _time(self, *parts: Part) -> dict[str, str]:
        if not (seconds := self.seconds):
            return {}
        return tables.time_cells(sum(seconds.get(part, 0) for part in parts), sum(seconds.values()))

    def table(self) -> list[str]:
        return tables.aligned(self.headings(), (row.cells for row in self.rows()))


def size_of(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 3)
    return f"{count / 1024**power:.1f} {'KMG'[power - 1]}iB" if power else f"{count} B"


def _some(labels: Sequence[str]) -> str:
    return ", ".join(labels) if len(labels) < 3 else f"{labels[0]} and {len(labels) - 1} more"
