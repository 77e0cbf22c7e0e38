"""`--mlir-timing`: adds up wall time by name, and reports it as `mlir-opt` does."""

from collections.abc import Generator
from contextlib import contextmanager
from time import perf_counter

_RULE = f"==={'-' * 73}==="


class Clock:
    def __init__(self) -> None:
        self._start = perf_counter()
        self._open: tuple[str, ...] = ()
        self._seconds: dict[tuple[str, ...], float] = {}

    @contextmanager
    def timing(self, name: str) -> Generator[None]:
        outer, self._open, start = self._open, (*self._open, name), perf_counter()
        self._seconds.setdefault(self._open, 0)
        try:
            yield
        finally:
            self._seconds[self._open] += perf_counter() - start
            self._open = outer

    def report(self, display: str) -> str:
        total = perf_counter() - self._start
        rest = total - sum(seconds for path, seconds in self._seconds.items() if len(path) == 1)
        rows = self._list() if display == "list" else self._tree(())
        return "\n".join(
            [
                *(_RULE, f"{'... Execution time report ...':^79}".rstrip(), _RULE),
                *(f"  Total Execution Time: {total:.4f} seconds", "", "  ----Wall Time----  ----Name----"),
                *(f"{s:10.4f} ({s / total:6.1%})  {name}" for name, s in [*rows, ("Rest", rest), ("Total", total)]),
            ]
        )

    def _tree(self, parent: tuple[str, ...]) -> list[tuple[str, float]]:
        rows: list[tuple[str, float]] = []
        for path, seconds in self._seconds.items():
            if path[:-1] == parent:
                rows += ("  " * len(parent) + path[-1], seconds), *self._tree(path)
        return rows

    def _list(self) -> list[tuple[str, float]]:
        totals: dict[str, float] = {}
        for path, seconds in self._seconds.items():
            totals[path[-1]] = totals.get(path[-1], 0) + seconds
        return sorted(totals.items(), key=lambda row: -row[1])
