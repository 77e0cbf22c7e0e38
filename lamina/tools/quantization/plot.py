"""Draws what a search tried, as speed against loss."""

import math
from collections.abc import Callable, Sequence
from html import escape

from lamina.passes.quantization.marks import PRECISIONS
from lamina.quantizing.search import Outcome

_WIDTH, _HEIGHT = 640, 400
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 570, 40, 345
_TICKS = 5
_HEADING = "times as fast as fp32; the red one was chosen, and hollow ones lose more than the axis shows"
_MOST_BUDGETS = 10  # a loss beyond so many would squeeze the others into the corner


def svg(outcome: Outcome, caption: str) -> str:
    slowest = next(each.seconds for each in outcome.candidates if each.name == "fp32")
    losses = [each.loss for each in outcome.candidates if math.isfinite(each.loss)]
    most = min(max(losses), abs(outcome.budget) * _MOST_BUDGETS or math.inf)
    across, up = _ticks(min(*losses, 0), max(most, outcome.budget)), _ticks(0, slowest / outcome.candidates[0].seconds)
    x, y = _mapping(across, _LEFT, _RIGHT), _mapping(up, _BOTTOM, _TOP)
    parts = [f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="white"/>']
    for tick in across:
        parts += _line(x(tick), _TOP, x(tick), _BOTTOM), _text(x(tick), _BOTTOM + 18, f"{tick:g}")
    for tick in up:
        parts += _line(_LEFT, y(tick), _RIGHT, y(tick)), _text(_LEFT - 8, y(tick) + 4, f"{tick:g}", "end")
    parts += _text((_LEFT + _RIGHT) / 2, _HEIGHT - 15, caption), _text(15, _TOP - 22, _HEADING, "start")
    parts += (
        _line(x(outcome.budget), _TOP, x(outcome.budget), _BOTTOM, "#c33"),
        _text(x(outcome.budget), _TOP - 5, "budget"),
    )
    for each in outcome.candidates:
        is_shown = each.loss <= across[-1]
        left, top = x(min(each.loss, across[-1])), y(slowest / each.seconds)
        fill = "#c33" if each is outcome.chosen else "#36a" if is_shown else "white"
        title = f"<title>{each.name}: {each.loss:.3g}</title>"
        parts.append(f'<circle cx="{left:.1f}" cy="{top:.1f}" r="5" fill="{fill}" stroke="#333">{title}</circle>')
        if each.name in PRECISIONS:  # the mixed ones lie too close together for names
            parts.append(_text(left + 8, top + 4, each.name, "start"))
    font = 'font-family="sans-serif" font-size="12"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" {font}>'
    return "\n".join([opening, *parts, "</svg>\n"])


def _ticks(least: float, most: float) -> list[float]:
    """Round numbers that enclose the range."""
    rough = (most - least or 1) / _TICKS
    step = next(s for m in (1, 2, 5, 10) if (s := m * 10.0 ** math.floor(math.log10(rough))) >= rough)
    return [k * step for k in range(math.floor(least / step), max(math.ceil(most / step), 1) + 1)]


def _mapping(ticks: Sequence[float], start: float, end: float) -> Callable[[float], float]:
    return lambda value: start + (end - start) * (value - ticks[0]) / (ticks[-1] - ticks[0])


def _line(x1: float, y1: float, x2: float, y2: float, colour: str = "#ddd") -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{colour}"/>'


def _text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(words)}</text>'
