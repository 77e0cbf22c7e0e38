"""The explanation as one HTML page. It is built as a tree, so that all text is escaped when that is written."""

import itertools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from xml.etree.ElementTree import Element, SubElement, tostring

from lamina.tools.explaining import graph
from lamina.tools.explaining.compilation import Listing
from lamina.tools.explaining.history import Line
from lamina.tools.explaining.report import Report
from lamina.tools.explaining.tables import is_number

_CHARACTER_WIDTH, _BOX_HEIGHT = 7.3, 36
_STRING_OR_COMMENT = re.compile(r"""(["'])(\\.|[^\\])*?\1|#.*""")
_GOLDEN_ANGLE = 137.5  # hues this far apart stay distinct


def page(report: Report) -> str:
    return f"<!DOCTYPE html>\n{tostring(_Page(report).html(), 'unicode', 'html')}\n"


def add(parent: Element, tag: str, text: str = "", **attributes: object) -> Element:
    child = SubElement(parent, tag, {name.strip("_").replace("_", "-"): str(v) for name, v in attributes.items()})
    child.text = text
    return child


def _asset(name: str) -> str:
    return resources.files("lamina.tools.explaining").joinpath(name).read_text(encoding="utf-8")


def start(html: Element, name: str, heading: str) -> Element:
    """Gives the body, whose first child is the header."""
    head, body = add(html, "head"), add(html, "body")
    add(head, "meta", charset="utf-8")
    add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(head, "title", f"{name} - Lamina")
    add(head, "style", _asset("page.css"))
    add(add(body, "header"), "h1", heading)
    return body


class _Page:
    def __init__(self, report: Report) -> None:
        self._report, self._compilation, self._history = report, report.compilation, report.compilation.history
        self._keys: dict[Line, int] = {}

    def html(self) -> Element:
        workload, html = self._compilation.workload, Element("html", lang="en")
        body = start(html, workload.signature.name, str(workload))
        add(body[0], "p", "Point at a line or a stage to see what goes with it. Click to hold it; Esc lets go.")
        source = add(body, "section", id="source")
        self._forms(add(body, "section", id="forms"))
        self._source(source)
        add(body, "script", _asset("page.js"))
        return html

    def _linked(self, element: Element, lines: Sequence[Line]) -> Element:
        """It takes the colour of the first line."""
        if keys := [self._keys.setdefault(line, len(self._keys)) for line in lines]:
            element.set("data-lines", " ".join(map(str, keys)))
            element.set("style", f"--hue:{(210 + keys[0] * _GOLDEN_ANGLE) % 360:.0f}")
        return element

    def _source(self, section: Element) -> None:
        """Comes last, when it is known which lines have code. An imported file without any is left out."""
        texts = self._compilation.workload.files()
        add(section, "h2", "Source")
        pane, first = add(section, "div", class_="pane"), self._compilation.workload.request.path
        for file in dict.fromkeys([first, *(line.file for line in self._keys if os.path.abspath(line.file) in texts)]):
            add(pane, "h3", file)
            listing, brackets, line = add(pane, "pre"), 0, Line(file, 1)
            for number, text in enumerate(texts[os.path.abspath(file)].removesuffix("\n").split("\n"), 1):
                line = line if brackets else Line(file, number)  # a statement goes on while a bracket is open
                self._linked(add(listing, "div", text, data_number=number), [line] * (line in self._keys))
                brackets += sum((mark in "([") - (mark in ")]") for mark in _STRING_OR_COMMENT.sub("", text))

    def _forms(self, section: Element) -> None:
        tabs = add(section, "nav", role="tablist")
        panes = {"stages": add(section, "div"), "graph": add(section, "div", hidden="")}
        self._table(panes["stages"])
        for lines in self._compilation.layers.sections(self._report.seconds):
            add(panes["stages"], "pre", "\n".join(lines))
        add(panes["stages"], "h3", "Loops")
        self._listing(panes["stages"], self._compilation.loops())
        add(panes["stages"], "h3", "Schedule")
        self._listing(panes["stages"], self._compilation.schedule_listing())
        self._graph(panes["graph"])
        for form, listing in self._compilation.listings().items():
            panes[form] = add(section, "div", hidden="")
            self._listing(panes[form], listing)
        for form, pane in panes.items():
            add(tabs, "button", form, role="tab", aria_controls=form, aria_selected=str(form == "stages").lower())
            pane.attrib |= {"id": form, "class": "pane", "role": "tabpanel"}

    def _listing(self, pane: Element, listing: Listing) -> None:
        pre = add(pane, "pre")
        for lines, run in itertools.groupby(listing, lambda line: line[1]):
            self._linked(add(pre, "div", "".join(f"{text}\n" for text, _ in run)), lines)

    def _table(self, pane: Element) -> None:
        table, headings = add(pane, "table"), self._report.headings()

        def add_row(tag: str, cells: Iterable[str]) -> Element:
            row = add(table, "tr")
            for heading, cell in zip(headings, cells, strict=True):
                add(row, tag, cell, class_="number" if is_number(heading) else "word")
            return row

        add_row("th", headings)
        for part, cells in self._report.rows():
            row = add_row("td", (cells.get(heading, "") for heading in headings))
            self._linked(row, self._history.lines_of(part)[:1])
        for note in self._report.notes():
            add(pane, "p", note)

    def _graph(self, pane: Element) -> None:
        lives, rows = self._history.lives, dict(self._report.rows())
        captions = {label: "input" for label, life in lives.items() if life.is_input}
        for (label, number), cells in rows.items():
            if label and not number:
                captions[label] = "inlined" if lives[label].hosts else cells["computed"]
        sources = {label: [source for source in lives[label].sources if source in captions] for label in captions}
        kinds = {label: text if text in ("input", "inlined") else "stored" for label, text in captions.items()}
        for label, box in draw(
            pane, sources, {label: (label, captions[label], kinds[label]) for label in kinds}
        ).items():
            self._linked(box, [line for part in rows if part[0] == label for line in self._history.lines_of(part)[:1]])


def draw(
    pane: Element, sources: Mapping[str, Sequence[str]], boxes: Mapping[str, tuple[str, str, str]]
) -> dict[str, Element]:
    """Each box has a label, a caption and a class."""
    widths = {key: _CHARACTER_WIDTH * max(len(label), 0.85 * len(text)) + 20 for key, (label, text, _) in boxes.items()}
    drawing, drawn = graph.lay_out(sources, widths), dict[str, Element]()
    svg = add(pane, "svg", width=round(drawing.width), viewBox=f"0 0 {drawing.width:.0f} {drawing.height:.0f}")
    arrow = add(svg, "marker", id="arrow", viewBox="0 0 8 8", refX=7, refY=4, markerWidth=6, markerHeight=6)
    add(arrow, "path", d="M0 0L8 4L0 8z")
    arrow.set("orient", "auto")
    for path in drawing.edges.values():
        add(svg, "path", d=_curve(path), class_="edge", marker_end="url(#arrow)")
    for key, node in drawing.nodes.items():
        (label, caption, kind), width = boxes[key], round(node.width)
        box = drawn[key] = add(svg, "g", class_=kind, transform=f"translate({node.x:.0f} {node.y:.0f})")
        add(box, "rect", x=-width / 2, y=-_BOX_HEIGHT / 2, width=width, height=_BOX_HEIGHT, rx=6)
        add(box, "text", label, y=-2)
        add(box, "text", caption, y=12, class_="caption")
    return drawn


def _curve(path: Sequence[graph.Node]) -> str:
    steps = [f"M{path[0].x:.0f} {path[0].y + _BOX_HEIGHT / 2:.0f}"]
    for upper, lower in itertools.pairwise(path):
        middle, top = (upper.y + lower.y) / 2, lower.y - _BOX_HEIGHT / 2
        end = lower.x + max(-lower.width / 3, min((upper.x - lower.x) / 4, lower.width / 3))
        steps.append(f"C{upper.x:.0f} {middle:.0f} {end:.0f} {middle:.0f} {end:.0f} {top:.0f}")
        steps += [f"v{_BOX_HEIGHT}"] * (not lower.width)
    return "".join(steps)
