"""What one thread of a kernel does: a few neighbouring points at once, a scan, or an atomic update."""

from __future__ import annotations

from collections.abc import Container
from contextlib import ExitStack
from dataclasses import dataclass

from lamina.analysis.algebra import all_of, apply, minimum, replace
from lamina.analysis.cost import Typical, constant_extent
from lamina.analysis.expr import TRUE, ZERO, Expr, index
from lamina.analysis.reductions import bounds_a_reduction
from lamina.analysis.scans import scan_of
from lamina.analysis.schedule.dependences import free_axes
from lamina.analysis.schedule.loops import Kind, Loop, Nest
from lamina.analysis.stages import Definition, accumulation, conditional, is_rectangular
from lamina.passes.image.lowering.borders import Ruler, interior
from lamina.passes.image.lowering.innermost import Innermost, check_unrolled_size, power_of_two, static_rounds
from lamina.passes.image.lowering.loop_code import LoopCode
from lamina.passes.image.lowering.positions import Position
from lamina.passes.image.lowering.rows import Lanes, Row
from lamina.passes.image.lowering.scans import ScannedRows


def patch_of(nest: Nest, piece: Definition, occupied: Container[Loop]) -> Patch | None:
    """None where a vectorized loop is not all that is left of one axis."""
    check_unrolled_size(nest, piece)
    outer, body = list(nest.order), list[Loop]()
    if nest.is_atomic:
        return Patch(outer)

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
    is_whole = all(nest.kind(loop) is Kind.unrolled and loop in nest.roots for loop in body)
    if scan and outer[-1:] == [along := nest.roots[scan.loop]] and nest.kind(along) is Kind.serial and is_whole:
        is_constant = all(constant_extent(piece.loops[min(loop.axes)]) is not None for loop in body)
        if is_constant and along not in occupied:
            return Patch(outer[:-1], body=body, scan=scan)
    return Patch(outer, body=body)


@dataclass
class Patch(Innermost):
    """A whole patch that is clear of the borders is straight-line code. Any other takes its points one by one."""

    def write(self, code: LoopCode, position: Position, typical: Typical, likely: Definition) -> None:
        nest, piece = position.nest, position.piece
        exprs, counters = [*piece.indices, piece.value], {piece.loops[min(loop.axes)]: loop for loop in self.body}
        code.reduction_lanes = nest.generator_lanes
        if nest.is_atomic:
            _write_atomic(code, nest, piece)
        elif self.scan:
            stores = Row(code, nest.stage, exprs, [*counters], True).stores
            ScannedRows(code, nest.stage, self.scan, piece.loops[self.scan.loop], stores).write_row()
        else:
            self._write_points(code, position, counters, typical, likely)
        code.reduction_lanes = {}

    def _write_points(
        self, code: LoopCode, position: Position, counters: dict[Expr, Loop], typical: Typical, likely: Definition
    ) -> None:
        nest, piece = position.nest, position.piece
        exprs = [*piece.indices, piece.value]
        whole, lanes, tests, unrolled = exprs, None, list[Expr](), list[Expr]()
        for counter, loop in sorted(counters.items(), key=lambda pair: nest.kind(pair[1]) is Kind.unrolled):
            (lo, hi), rounds = counter.args, static_rounds(nest, loop, piece)
            full = index(counter.data.label, lo, lo + rounds - 1)
            point, first, last = full, *full.args
            is_vector = nest.kind(loop) is Kind.vectorized and rounds == power_of_two(rounds) > 1
            if is_vector and not bounds_a_reduction(counter, exprs):
                ruler, lanes = Ruler(typical, likely.loops[min(loop.axes)].range), Lanes(full, rounds)
                (lo, hi), whole = interior(whole, counter, code.fixed, ruler)
            else:
                unrolled.append(full)
                if nest.has_reductions and not nest.number:  # repeating the last point is quicker than going singly
                    point, last = minimum(full, hi), first
            tests += apply("le", lo, first), apply("le", last, hi)
            whole = replace(whole, {counter: point})

        def write_singly() -> None:
            short = [c for c in counters if constant_extent(c) is not None and nest.kind(counters[c]) is Kind.unrolled]
            with ExitStack() as loops:
                for counter in (counter for counter in counters if counter not in short):
                    loops.enter_context(code.loop(counter))
                Row(code, nest.stage, exprs, short, nest.number > 0).write_point()

        code.branch(
            all_of(tests), Row(code, nest.stage, whole, unrolled, nest.number > 0, lanes).write_point, write_singly
        )


def _write_atomic(code: LoopCode, nest: Nest, piece: Definition) -> None:
    found = accumulation(nest.stage, nest.definition)
    assert found
    kind, (term,) = found[0], replace(found[1:], dict(zip(nest.definition.loops, piece.loops, strict=True)))
    condition, term = conditional(kind, term)
    if kind == "sum" and condition is TRUE:  # most of a private histogram may be empty
        condition = apply("ne", term, ZERO)
    code.branch(condition, lambda: code.accumulate(nest.stage, piece.indices, kind, term))
