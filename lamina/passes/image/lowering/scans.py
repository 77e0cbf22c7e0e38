"""Scans with a row in each lane, and the part of a first definition that a scan leaves to be done."""

from collections.abc import Sequence
from dataclasses import dataclass

from lamina.analysis.algebra import all_of, apply, floordiv, maximum, minimum, replace, select
from lamina.analysis.bounds import Interval
from lamina.analysis.expr import ZERO, Expr, index, load, loads_in, variable
from lamina.analysis.scans import Scan, scan_of
from lamina.analysis.stages import Definition, Stage
from lamina.dialects import facts
from lamina.passes.image.lowering.loop_code import LoopCode
from lamina.target import MAX_PIECE_BYTES

_MAX_BLOCK = 8


def without_overwritten(stage: Stage, pieces: Sequence[Definition]) -> Sequence[Definition]:
    """A stage's definitions, the first less the points that a scan after it stores to before anything reads them."""
    first, *updates = pieces
    update = updates[0] if updates else first
    if not (scan := scan_of(stage, update)) or load(stage, update.indices) in update.loads:
        return pieces
    spans = [scan.covered(update) if axis == scan.axis else Interval(*i.args) for axis, i in enumerate(update.indices)]
    tests = {
        (axis, side): apply("le", *pair)
        for axis, (own, span) in enumerate(zip(first.loops, spans, strict=True))
        for side, pair in ((-1, (span.lo, own.args[0])), (1, (own.args[1], span.hi)))
    }
    del tests[scan.axis, -scan.step]  # the side that it starts from
    is_covered, (lo, hi), span = all_of(tests.values()), first.loops[scan.axis].args, spans[scan.axis]
    if scan.step > 0:
        return [first.over(scan.axis, lo, minimum(hi, select(is_covered, span.lo - 1, hi))), *updates]
    return [first.over(scan.axis, maximum(lo, select(is_covered, span.hi + 1, lo)), hi), *updates]


@dataclass
class ScannedRows:
    """A block of neighbouring points is loaded, scanned in registers and then stored, so that it can be transposed."""

    code: LoopCode
    stage: Stage
    scan: Scan
    counter: Expr  # the scan's
    stores: Sequence[Sequence[Expr]]  # the indices and the value, for each channel

    def write(self, row: Expr, lanes: int) -> None:
        lo, hi = row.args
        rest = lo + floordiv(maximum(hi - lo + 1, 0), lanes) * lanes
        sizes = (self.code.buffers[read.data].layout.element.dtype.itemsize for read in self._reads())
        block = min(MAX_PIECE_BYTES // min(sizes), _MAX_BLOCK)
        with self.code.loop(row, Interval(lo, rest - 1), {facts.VECTORIZE: lanes}):
            self.write_row(block)
        with self.code.loop(row, Interval(rest, hi)):
            self._write_blocks(self.counter.args[0], self.counter.args[1], 1)

    def write_row(self, block: int = _MAX_BLOCK) -> None:
        first, last = self.counter.args
        left = first + floordiv(maximum(last - first + 1, 0), block) * block
        self._write_blocks(first, left - 1, block)
        self._write_blocks(left, last, 1)

    def _reads(self) -> list[Expr]:
        return [read for read in loads_in(store[-1] for store in self.stores) if self.counter in read.free]

    def _behind(self, counter: Expr) -> list[Expr]:
        """The loads of what the rounds before this one stored."""
        places = [
            replace(indices, {self.counter: counter - k - 1})
            for *indices, _ in self.stores
            for k in range(self.scan.depth)
        ]
        return [load(self.stage, place) for place in places]

    def _write_blocks(self, first: Expr, last: Expr, size: int) -> None:
        code, element = self.code, self.code.buffers[self.stage].layout.element
        label, count = self.counter.data.label, floordiv(last - first + 1, size)
        with code.loop(index("once", ZERO, minimum(count - 1, 0))):  # an empty scan has nothing behind it
            code.written(self.stage)
            initial = [code.narrow(code.value(read), element) for read in self._behind(first)]
            with code.loop(block := index(label, ZERO, count - 1), initial=initial) as opened:
                code.written(self.stage)
                start, known = first + size * block, dict[Expr, Expr]()
                for read, value in zip(self._behind(start), opened.carried, strict=True):
                    known[read] = variable("behind", read.type, read.range)
                    code.bind(known[read], code.widen(value, element, read.range))
                stored: list[Expr] = []
                for k in range(size):
                    for store in self.stores:
                        *indices, value = replace(store, {self.counter: start + k})
                        stored.append(load(self.stage, indices))
                        (known[stored[-1]],) = replace([value], known)
                code.values([known[place] for place in stored])
                for place in stored:
                    code.store(self.stage, place.args, known[place])
                opened.yields += (code.narrow(code.value(known[read]), element) for read in self._behind(start + size))
