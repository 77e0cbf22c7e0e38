"""What one thread of a kernel does: a few neighbouring points at once, a scan, or an atomic update."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from lamina.analysis.algebra import all_of, apply, minimum, replace
from lamina.analysis.cost import constant_extent
from lamina.analysis.expr import FALSE, TRUE, ZERO, Expr, const, divisor_of, index, linear, terms_of
from lamina.analysis.reductions import bounds_a_reduction
from lamina.analysis.scans import scan_of
from lamina.analysis.schedule.dependences import free_axes
from lamina.analysis.schedule.loops import Kind, Loop, Nest
from lamina.analysis.stages import Definition
from lamina.analysis.typical import Typical
from lamina.analysis.updates import accumulation, conditional, is_rectangular
from lamina.passes.image.lowering.borders import Ruler, interior
from lamina.passes.image.lowering.innermost import Innermost, check_unrolled_size, static_rounds, vector_lanes
from lamina.passes.image.lowering.loop_code import LoopCode
from lamina.passes.image.lowering.positions import Position
from lamina.passes.image.lowering.rows import Lanes, Row
from lamina.passes.image.lowering.scans import ScannedRows

_MODEST = 1 << 40


def patch_of(nest: Nest, piece: Definition, occupied: Container[Loop]) -> Patch | None:
    """None where a vectorized loop is not all that is left of one axis."""
    check_unrolled_size(nest, piece)
    outer, body = list(nest.order), list[Loop]()
    if nest.is_atomic:
        while outer and _is_written_out(nest, piece, outer[-1]) and outer[-1] not in occupied:
            body.insert(0, outer.pop())
        return Patch(outer, body=body)

    def is_last_piece(loop: Loop) -> bool:
        axis = min(loop.axes)
        is_free = loop.axes <= free_axes(nest) and is_rectangular(piece, axis) and loop not in occupied
        return is_free and nest.pieces(nest.roots[axis])[-1] is loop and all(loop.axes != b.axes for b in body)

    while outer and nest.kind(outer[-1]) in (Kind.unrolled, Kind.vectorized) and is_last_piece(outer[-1]):
        body.insert(0, outer.pop())
    for vector in (loop for loop in nest.loops_of(Kind.vectorized) if loop in outer):
        if not is_last_piece(vector):
            return None
        body.append(outer.pop(outer.index(vector)))
    scan = scan_of(nest.stage, piece) if nest.number and not nest.generators() else None
    along = nest.roots[scan.loop] if scan else None
    is_innermost = along and outer[-1:] == [along] and nest.kind(along) is Kind.serial and along not in occupied
    if is_innermost and all(_is_written_out(nest, piece, loop) for loop in body):
        return Patch(outer[:-1], body=body, scan=scan)
    return Patch(outer, body=body)


def _is_written_out(nest: Nest, piece: Definition, loop: Loop) -> bool:
    """Whether it is a whole loop, of a constant length, that is unrolled and bounds no other."""
    if nest.kind(loop) is not Kind.unrolled or loop not in nest.roots:
        return False
    return constant_extent(piece.loops[min(loop.axes)]) is not None and is_rectangular(piece, min(loop.axes))


@dataclass
class Patch(Innermost):
    """A whole patch that is clear of the borders is straight-line code. Any other takes its points one by one."""

    def write(self, code: LoopCode, position: Position, typical: Typical, likely: Definition) -> None:
        nest, piece = position.nest, position.piece
        exprs, counters = [*piece.indices, piece.value], {piece.loops[min(loop.axes)]: loop for loop in self.body}
        code.reduction_lanes = nest.generator_lanes
        if nest.is_atomic:
            _write_atomic(code, nest, piece, [*counters])
        elif self.scan:
            stores = Row(code, nest.stage, exprs, [*counters], True).stores
            ScannedRows(code, nest.stage, self.scan, piece.loops[self.scan.loop], stores).write_row()
        else:
            rulers = {counter: Ruler(typical, likely.loops[min(loop.axes)].range) for counter, loop in counters.items()}
            corners = {counter: index(counter.data.label, counter.args[0], counter.args[0]) for counter in counters}
            with ExitStack() as opened:
                for corner in (corner for corner in corners.values() if corner.args[0].free):
                    opened.enter_context(code.settling(corner))
                starts = {counter: at if at.args[0].free else at.args[0] for counter, at in corners.items()}
                _write_points(code, position, counters, starts, rulers)
        code.reduction_lanes = {}


def no_greater(a: Expr, b: Expr) -> Expr:
    """`a <= b` as a person would test it: against each bound apart, and with no division."""
    if apply("le", a, b) is TRUE:
        return TRUE
    if b.op == "min" or a.op == "max":
        pairs = ((a, bound) for bound in b.args) if b.op == "min" else ((bound, b) for bound in a.args)
        return all_of(no_greater(*pair) for pair in pairs)
    if b.op == "max" and (live := [bound for bound in b.args if apply("lt", bound, a) is not TRUE])[1:] == []:
        return no_greater(a, live[0]) if live else FALSE
    terms, offset = terms_of(b)
    if max(a.range.magnitude, b.range.magnitude) < _MODEST:
        for term in (term for term, c in terms.items() if c == 1 and (offset or terms.keys() - {term})):
            if term.op in ("min", "floordiv") and term.free:
                return no_greater(a - (b - term), term)
        if (d := divisor_of(b)) and d < 1 << 16:
            return no_greater(a * d, b.args[0])
        moving = linear((term, c) for term, c in terms.items() if term.free)
        a, b = (a - moving, b - moving) if a.free else (a, b)
    return apply("le", a, b)


def _write_points(
    code: LoopCode,
    position: Position,
    counters: Mapping[Expr, Loop],
    starts: Mapping[Expr, Expr],
    rulers: Mapping[Expr, Ruler],
) -> None:
    nest, exprs = position.nest, [*position.piece.indices, position.piece.value]
    whole, lanes, tests, unrolled = exprs, None, list[Expr](), list[Expr]()
    for counter, loop in sorted(counters.items(), key=lambda pair: nest.kind(pair[1]) is Kind.unrolled):
        (lo, hi), rounds = counter.args, static_rounds(nest, loop, position.piece)
        offset = index("lane", ZERO, const(rounds - 1))
        point, first, last = starts[counter] + offset, lo, lo + (rounds - 1)
        is_vector = nest.kind(loop) is Kind.vectorized and rounds == vector_lanes(rounds) > 1
        if is_vector and not bounds_a_reduction(counter, exprs):
            lanes, ((lo, hi), whole) = Lanes(offset, rounds), interior(whole, counter, code.fixed, rulers[counter])
        else:
            unrolled.append(offset)
            if nest.has_reductions and not nest.number:  # repeating the last point is quicker than going singly
                point, last = minimum(point, hi), first
        tests += no_greater(lo, first), no_greater(last, hi)
        whole = replace(whole, {counter: point})

    def write_singly() -> None:
        short, single = list[Expr](), exprs
        with ExitStack() as loops:
            for counter, loop in counters.items():
                offset = index(f"d{counter.data.label}", ZERO, counter.args[1] - counter.args[0])
                single = replace(single, {counter: starts[counter] + offset})
                if constant_extent(counter) is not None and nest.kind(loop) is Kind.unrolled:
                    short.append(offset)
                else:
                    loops.enter_context(code.loop(offset))
            Row(code, nest.stage, single, short, nest.number > 0).write_point()

    code.branch(all_of(tests), Row(code, nest.stage, whole, unrolled, nest.number > 0, lanes).write_point, write_singly)


def _write_atomic(code: LoopCode, nest: Nest, piece: Definition, unrolled: Sequence[Expr]) -> None:
    found = accumulation(nest.stage, nest.definition)
    assert found
    kind, (term,) = found[0], replace(found[1:], dict(zip(nest.definition.loops, piece.loops, strict=True)))
    for *indices, each in Row(code, nest.stage, [*piece.indices, term], unrolled, True).stores:
        condition, each = conditional(kind, each)
        if kind == "sum" and condition is TRUE:  # most of a private histogram may be empty
            condition = apply("ne", each, ZERO)
        elif kind != "sum":  # a term that cannot win may not fit in an element
            each = apply(kind, each, const(nest.stage.range[kind == "min"]))
        code.branch(condition, partial(code.accumulate, nest.stage, indices, kind, each))
