"""Draws a program's graph: its nodes with their devices, and the parts and copies that run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

from lamina.runtime.graphs.description import WHOLE, Copy, Graph, Loop, Part, Step, walk
from lamina.runtime.graphs.mappings import HOST, memory_of
from lamina.tools.explaining import page, tables
from lamina.wording import counted

_GAP = 3


class _Row(NamedTuple):
    """A part in its lane's column, a copy from another column, or with no lane a remark."""

    text: str
    lane: str | None = None
    source: str | None = None


def summary(graph: Graph) -> str:
    copies = sum(isinstance(step, Copy) for step in walk(graph.steps))
    counts = counted(len(graph.nodes), "node"), counted(len(graph.parts), "part"), counted(copies, "copy", "copies")
    return "{}: {} in {}, with {}".format(graph.signature.name, *counts)


def node_table(graph: Graph, apart: Graph | None) -> list[str]:
    """`apart` has each leaf as a part of its own, which shows what flows between them."""
    flows = {part.name: _flow(apart, part) for part in apart.parts if part.digest != WHOLE} if apart else {}
    rows = [{"node": name, "device": lane, "data": flows.get(name, "")} for name, lane in graph.nodes.items()]
    return tables.aligned(["node", "device", *(["data"] if flows else [])], rows)


def _flow(graph: Graph, part: Part) -> str:
    def listed(values: Sequence[int]) -> str:
        return ", ".join(graph.values[value].name for value in values) or "()"

    return f"{listed(part.inputs)} -> {listed([*part.written, *part.outputs])}"


def _time(part: Part, seconds: Mapping[str, float]) -> str:
    return f", {1e3 * seconds[part.name]:.3f} ms" if part.name in seconds else ""


def lanes(graph: Graph, seconds: Mapping[str, float]) -> list[str]:
    """A column for each lane, with time running down. `seconds` has the time of each part by its name."""
    rows = [*_rows(graph, graph.steps, seconds, {})]
    columns = [*dict.fromkeys(lane for row in rows for lane in (row.source, row.lane) if lane)]
    starts, place = dict[str, int](), 0
    for lane in columns:
        starts[lane] = place
        own = (len(row.text) + 4 * bool(row.source) for row in rows if lane in (row.lane, row.source))
        place += max(len(lane), *own) + _GAP
    lines = [
        "".join(
            lane.ljust(end - starts[lane]) for lane, end in zip(columns, [*starts.values(), place][1:], strict=True)
        )
    ]
    for text, lane, source in rows:
        if lane and source:
            left, right = sorted((starts[lane], starts[source]))
            shaft = "-" * (right - left - len(text) - 3)
            arrow = f"{shaft}>" if starts[lane] == right else f"<{shaft}"
            lines.append(f"{' ' * left}{text} {arrow} {text}")
        else:
            lines.append(" " * (starts[lane] if lane else 0) + text)
    return [line.rstrip() for line in lines]


def _rows(graph: Graph, steps: Sequence[Step], seconds: Mapping[str, float], homes: dict[int, str]) -> Iterator[_Row]:
    """`homes` follows the lane on which each value was last written."""
    for step in steps:
        if isinstance(step, Part):
            flow = "" if step.digest == WHOLE else f" {_flow(graph, step)}"
            homes |= dict.fromkeys([*step.outputs, *step.written], step.lane)
            yield _Row(f"[{step.name}]{flow}{_time(step, seconds)}", step.lane)
        elif isinstance(step, Loop):
            producers = {value: part.lane for part in graph.parts for value in part.outputs}
            for current, after, final in zip(step.current, step.next, step.final, strict=True):
                homes[current] = homes[final] = producers.get(after, HOST)
            yield _Row("repeat {")
            yield from _rows(graph, step.steps, seconds, homes)
            yield _Row("}")
        else:
            readers = (p.lane for p in graph.parts if step.value in p.inputs and memory_of(p.lane) == step.device)
            lane, source = next(readers, step.device), homes.get(step.value, HOST)
            yield _Row(
                graph.values[step.value].name, lane, source if source != lane else HOST if lane != HOST else None
            )


def as_page(graph: Graph, table: Sequence[str], seconds: Mapping[str, float]) -> str:
    sources, boxes, seen = dict[str, list[str]](), dict[str, tuple[str, str, str]](), Counter[str]()
    holders: dict[tuple[int, str], str] = {}  # the box from which each memory has each value
    latest: dict[int, str] = {}

    def box(label: str, caption: str, kind: str, reads: Sequence[str]) -> str:
        seen[label] += 1
        sources[key := f"{label} {seen[label]}"], boxes[key] = [*dict.fromkeys(reads)], (label, caption, kind)
        return key

    def holder(value: int, memory: str) -> str:
        if value not in latest:
            latest[value] = box(graph.values[value].name, "input", "input", [])
        return holders.get((value, memory), latest[value])

    for step in walk(graph.steps):
        if isinstance(step, Copy):
            name, source = graph.values[step.value].name, holder(step.value, "")
            holders[step.value, step.device] = box(f"copy {name}", f"to {step.device}", "inlined", [source])
        elif isinstance(step, Part):
            key = box(
                step.name,
                step.lane + _time(step, seconds),
                "stored",
                [holder(value, memory_of(step.lane)) for value in step.inputs],
            )
            holders = {place: each for place, each in holders.items() if place[0] not in step.written}
            latest |= dict.fromkeys([*step.outputs, *step.written], key)
        else:
            key = box("repeat", "each round", "input", [holder(value, "") for value in step.initial])
            latest |= dict.fromkeys([step.round, *step.current, *step.final], key)
    html = Element("html", lang="en")
    body = page.start(html, graph.signature.name, summary(graph))
    pane = page.add(page.add(body, "section", id="source"), "div", class_="pane")
    page.add(page.add(pane, "pre"), "div", "\n".join(["", *table]))
    page.draw(page.add(page.add(body, "section", id="forms"), "div", class_="pane"), sources, boxes)
    return f"<!DOCTYPE html>\n{tostring(html, 'unicode', 'html')}\n"
