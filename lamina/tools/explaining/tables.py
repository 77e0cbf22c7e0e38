"""Tables as text."""

from collections.abc import Iterable, Mapping, Sequence

_NUMBERS = ("evaluations", "per point", "MACs", "ms", "share", "GMAC/s")


def is_number(heading: str) -> bool:
    return heading in _NUMBERS


def aligned(headings: Sequence[str], rows: Iterable[Mapping[str, str]]) -> list[str]:
    """Each row has its cells by heading."""
    lines = [headings, *([row.get(heading, "") for heading in headings] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    formats = [f"{'>' if is_number(name) else '<'}{width}" for name, width in zip(headings, widths, strict=True)]
    return ["  ".join(map(format, line, formats)).rstrip() for line in lines]


def time_cells(seconds: float, total: float) -> dict[str, str]:
    return {"ms": f"{1e3 * seconds:.3f}", "share": f"{seconds / total:.0%}"}
