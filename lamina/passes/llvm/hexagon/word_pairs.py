"""Computes 64-bit lanes as two vectors of 32-bit words, where LLVM would take every lane out to a scalar register."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Operation, SSAValue

from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.hexagon.registers import WORDS, instruction, registers_of
from lamina.passes.ops import made_by
from lamina.target import Target

_ORDERS = {"arith.minsi": "slt", "arith.minui": "ult", "arith.maxsi": "sgt", "arith.maxui": "ugt"}


class _Pair(NamedTuple):
    low: SSAValue
    high: SSAValue


def in_word_pairs(op: Operation, target: Target) -> SSAValue | None:
    """f(joined(a), joined(b)) -> joined(g(a, b)). Anything else that has 64-bit lanes sees them joined."""
    result, lanes = op.results[0], ops.lanes_of(op.results[0]) or 0
    wide = [value for value in (*op.operands, result) if ops.element_of(value) == i64 and ops.lanes_of(value)]
    if not wide or not op.operands or lanes % WORDS or not all(map(ops.is_integer, (*op.operands, result))):
        return None
    at = _Words(op)
    found = at.computed(op, [at.halves(value) for value in op.operands if value in wide])
    return at.joined(found) if isinstance(found, _Pair) else found


class _Words(Cursor):
    def halves(self, value: SSAValue) -> _Pair:
        lanes = ops.lanes_of(value) or 0
        if (number := constant_of(value)) is not None:
            return _Pair(*(self.constant(int(number) >> shift, i32, lanes) for shift in (0, 32)))
        if (splat := made_by(value, "vector.broadcast")) and not ops.lanes_of(scalar := splat.operands[0]):
            words = (self.resize(part, 32) for part in (scalar, self.by("shrui", scalar, 32)))
            return _Pair(*(self.make(splat.name, [word], ops.shaped(i32, lanes)) for word in words))
        cast = made_by(value, "vector.bitcast")
        zipped = made_by(cast.operands[0], "vector.shuffle") if cast else None
        if zipped and [*ops.mask_of(zipped)] == _zipping(lanes) and ops.lanes_of(zipped.operands[0]) == lanes:
            return _Pair(*zipped.operands)
        words = self.bitcast(value, i32)
        return _Pair(*(self.pick(words, range(first, 2 * lanes, 2)) for first in (0, 1)))

    def joined(self, pair: _Pair) -> SSAValue:
        return self.bitcast(self.shuffle(*pair, _zipping(ops.lanes_of(pair.low) or 0)), i64)

    def by(self, name: str, a: SSAValue, b: SSAValue | int) -> SSAValue:
        return self.make(f"arith.{name}", [a, b if isinstance(b, SSAValue) else self.splat(b, a)])

    def chosen(self, condition: SSAValue, a: _Pair, b: _Pair) -> _Pair:
        return _Pair(*(self.make("arith.select", [condition, *words]) for words in zip(a, b, strict=True)))

    def computed(self, op: Operation, pairs: Sequence[_Pair]) -> _Pair | SSAValue | None:
        name = op.name.removeprefix("arith.")
        match name:
            case "extsi" | "extui" if ops.bits_of(op.operands[0]) <= 32:
                low = self.resize(op.operands[0], 32, signed=name == "extsi")
                return _Pair(low, self.by("shrsi", low, 31) if name == "extsi" else self.splat(0, low))
            case "trunci" if pairs and ops.bits_of(op.results[0]) <= 32:
                return self.resize(pairs[0].low, ops.bits_of(op.results[0]))
            case "andi" | "ori" | "xori":
                return _Pair(*(self.by(name, *words) for words in zip(*pairs, strict=True)))
            case "addi" | "subi":
                a, b = pairs
                low = self.by(name, a.low, b.low)
                carries = self.compare("ult", *((low, a.low) if name == "addi" else (a.low, b.low)))
                return _Pair(low, self.by(name, self.by(name, a.high, b.high), self.resize(carries, 32)))
            case "muli":
                return self.product(*pairs)
            case "shli" | "shrsi" | "shrui":
                return self.shifted(name, pairs[0], pairs[1].low)
            case "cmpi":
                return self.ordered(ops.predicate_of(op), *pairs)
            case "select":
                return self.chosen(op.operands[0], *pairs)
            case _:
                return self.chosen(self.ordered(_ORDERS[op.name], *pairs), *pairs) if op.name in _ORDERS else None

    def ordered(self, predicate: str, a: _Pair, b: _Pair) -> SSAValue:
        """The high words decide, unless they are equal."""
        in_low = self.compare(predicate.replace("s", "u"), a.low, b.low)
        in_high = self.compare(predicate, a.high, b.high)
        return self.make("arith.select", [self.compare("eq", a.high, b.high), in_low, in_high])

    def product(self, a: _Pair, b: _Pair) -> _Pair:
        """The instructions take signed low words. What that leaves of each factor is 0 if it was extended from one."""
        parts: list[list[SSAValue]] = []
        for words in registers_of(self, a.low, b.low):
            started = instruction(self, "vmpyewuh.64", words, registers=2)
            parts.append(self.split(instruction(self, "vmpyowh.64.acc", [started, *words], registers=2), WORDS))
        low, high = (self.concatenate(each) for each in zip(*parts, strict=True))
        for one, other in (a, b), (b, a):
            rest = self.by("subi", one.high, self.by("shrsi", one.low, 31))
            high = self.by("addi", high, self.by("muli", rest, other.low))
        return _Pair(low, high)

    def shifted(self, name: str, value: _Pair, count: SSAValue) -> _Pair:
        """By the count's low five bits, and then by a whole word if it has the sixth."""
        inward, outward = ("shli", "shrui") if name == "shli" else ("shrui", "shli")
        source, sink = value if name == "shli" else reversed(value)
        within = self.by("andi", count, 31)
        crossing = self.by(outward, self.by(outward, source, 1), self.by("xori", within, 31))
        moved, filled = self.by(name, source, within), self.by("ori", self.by(inward, sink, within), crossing)
        fill = self.by("shrsi", source, 31) if name == "shrsi" else self.splat(0, source)
        found = self.chosen(self.compare("ult", count, self.splat(32, count)), _Pair(moved, filled), _Pair(fill, moved))
        return found if name == "shli" else _Pair(found.high, found.low)


def _zipping(lanes: int) -> list[int]:
    return [k // 2 + k % 2 * lanes for k in range(2 * lanes)]
