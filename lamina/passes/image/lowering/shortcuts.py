"""A way round the borders for loads whose places are computed, as in a warp, taken where they all prove to be inside.

Without clamps, neighbours lie side by side and addresses fit 32 bits, so gathers cost a fraction as much. A key is the
part of such an index that changes from lane to lane.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Block

from lamina.analysis.algebra import all_of, any_of, apply, maximum, minimum, replace, rewrite, select
from lamina.analysis.bounds import Interval, interval
from lamina.analysis.expr import (
    FALSE,
    TRUE,
    ZERO,
    Array,
    Expr,
    assume,
    linear,
    loads_in,
    operation,
    postorder,
    terms_of,
)
from lamina.analysis.proofs import at_most
from lamina.analysis.ranges import FULL, Range
from lamina.dialects import facts
from lamina.passes import ops
from lamina.passes.image.lowering.buffers import Buffer, Layout
from lamina.passes.image.lowering.loop_code import LoopCode
from lamina.scalars import I64, Element

_REACH = 2**23  # of a key: an `f32` counts exactly to twice this
_MODEST = Range(-(2**40), 2**40)
_NEAR = FULL[Element.i32]


class _Limit(NamedTuple):
    """`sign * key <= end`."""

    key: Expr
    sign: int
    end: Expr


@dataclass(frozen=True)
class _NearLayout(Layout):
    """States that the keys' share of an address fits 32 bits, for indices with the given keys."""

    x: Expr = ZERO
    known: Collection[tuple[Expr, ...]] = ()

    def address(self, indices: Sequence[Expr]) -> Expr:
        if (keys := _keys_of(indices, self.x)) not in self.known:
            return super().address(indices)
        share = linear((key * stride, 1) for key, stride in zip(keys, self.strides, strict=True))
        return super().address([i - key for i, key in zip(indices, keys, strict=True)]) + assume(share, _NEAR)


def write_with_shortcut(
    code: LoopCode, exprs: Sequence[Expr], x: Expr, write: Callable[[Sequence[Expr]], None]
) -> None:
    """Has the expressions written once as they are, and if they have keys, also as they are away from the borders."""
    limits = _find_limits(exprs, x, code.fixed)
    if not limits:
        write(exprs)
        return
    fixed = code.fixed - {x}
    bounds = {key: _bounds(key, own, fixed) for key, own in limits.items()}
    plain = {key: _unsaturated(key) for key in bounds}
    inside = replace(rewrite(exprs, lambda expr: _folded(expr, x, limits)), plain)

    buffers, reaches = dict(code.buffers), {plain[key]: maximum(-lo, hi) for key, (lo, hi) in bounds.items()}
    near = TRUE
    for array, keys in _keyed_reads(code, inside, x, reaches).items():
        memref, layout = buffers[array].memref, buffers[array].layout
        code.buffers[array] = Buffer(memref, _NearLayout(**vars(layout), x=x, known=keys))
        near = all_of([near, *(_fits(own, layout, reaches) for own in dict.fromkeys(keys))])
    # An array too large for that has no inside, which keeps the test for it out of the loop.
    tests = (_is_within(key, lo, select(near, hi, lo - 1)) for key, (lo, hi) in bounds.items())

    def write_general() -> None:
        code.buffers.update(buffers)
        if wanted := _wanted_where(exprs, bounds.keys(), frozenset(code.counters)):
            outside = replace(exprs, dict.fromkeys(wanted, FALSE))
            is_outside = _is_far_from(wanted, x, fixed) or apply("not", any_of(wanted))
            _write_branches(code, x, is_outside, lambda: write(outside), lambda: write(exprs))
        else:
            write(exprs)

    _write_branches(code, x, all_of(tests), lambda: write(inside), write_general)


def _write_branches(code: LoopCode, x: Expr, condition: Expr, *branches: Callable[[], None]) -> None:
    test, counter, blocks = code.value(condition), code.value(x), (Block(), Block())
    for block, write in zip(blocks, branches, strict=True):
        with code.inside(block):
            code.bind(x, counter)  # so that nothing that changes with it leaves the branch
            write()
            code.add(ops.create("scf.yield", []))
    facts.put(code.add(ops.with_blocks("scf.if", [test], [], *blocks)), facts.SHORTCUT, True)


def _wanted_where(exprs: Sequence[Expr], keys: Collection[Expr], open: frozenset[Expr]) -> list[Expr]:
    """Conditions without any of which no load at a key is needed, as beyond a constant border; or none."""

    def is_keyed(roots: Sequence[Expr]) -> bool:
        return any(part in keys for part in postorder(index for read in loads_in(roots) for index in read.args))

    choices = (e for e in postorder(exprs, lambda e: () if e.op == "load" else e.args) if e.op == "select")
    guards = (e.args[0] for e in choices if not e.args[2].arrays and e.args[0].free <= open and is_keyed(e.args[1:2]))
    wanted = [guard for guard in dict.fromkeys(guards) if not is_keyed([guard])]
    return [] if is_keyed(replace(exprs, dict.fromkeys(wanted, FALSE))) else wanted


def _is_far_from(guards: Sequence[Expr], x: Expr, fixed: frozenset[Expr]) -> Expr | None:
    """A sign that all the guards fail, from the floats that their keys are rounded from. It spares the conversions."""
    ends: list[dict[tuple[Expr, int], Expr]] = [
        {(key, sign): interval(end, fixed).hi for key, sign, end in _border_limits(each, x)}
        for guard in guards
        for each in postorder([guard], lambda e: e.args if e.op == "or" else ())
        if each.op != "or"
    ]
    tests: list[Expr] = []
    for key, sign in (side for side in ends[0] if all(side in own for own in ends)):
        end = maximum(*(own[key, sign] for own in ends))
        if not (source := _float_of(key)) or end.range.hi >= key.range.hi:  # a key that saturates may be inside
            return None
        source, beyond = _unrounded(source), apply(f"to_{source.type.name}", (end + 1) * sign)
        tests.append(apply("lt", *(beyond, source)[::sign]))
    return any_of(tests) if tests else None


def _find_limits(exprs: Sequence[Expr], x: Expr, open: frozenset[Expr]) -> dict[Expr, list[_Limit]]:
    """Those within which the borders do nothing, for each key that a size bounds and that no other key decides."""
    found: dict[Expr, list[_Limit]] = defaultdict(list)
    for index in dict.fromkeys(index for read in loads_in(exprs) for index in read.args if x in index.free):
        for limit in _border_limits(index, x):
            found[limit.key].append(limit)
    return {
        key: limits
        for key, limits in found.items()
        if key.free <= open
        and any(limit.sign > 0 and not limit.end.is_constant for limit in limits)
        and not any(inner in found for inner in postorder(key.args))
    }


def _border_limits(index: Expr, x: Expr) -> Iterator[_Limit]:
    """A border is clamps round an index, or a choice of the index itself where it is inside."""
    comparisons: list[tuple[Expr, Expr]] = []
    pending = [index]
    while pending:
        expr = pending.pop()
        if expr.op in ("min", "max") and (x in expr.args[0].free) != (x in expr.args[1].free):
            moving, end = sorted(expr.args, key=lambda arg: x not in arg.free)
            pending.append(moving)
            while moving.op in ("min", "max") and any(x not in arg.free for arg in moving.args):
                moving = next(arg for arg in moving.args if x in arg.free)
            # An empty axis has an element 0, which a constant border must not find.
            end = end.args[0] if expr.op == "min" and end.op == "max" and end.args[1] is ZERO else end
            comparisons.append((moving, end) if expr.op == "min" else (end, moving))
        elif expr.op == "select" and any(expr.args[1] in test.args for test in postorder(expr.args[:1])):
            pending += expr.args[:2]
        elif expr.op == "and" and expr.type is not I64:
            pending += expr.args
        elif expr.op in ("lt", "le") and expr.args[0].type is I64:
            comparisons.append((expr.args[0], expr.args[1] - (expr.op == "lt")))
    return filter(None, (_limit(a, b, x) for a, b in comparisons))


def _limit(a: Expr, b: Expr, x: Expr) -> _Limit | None:
    """`a <= b`, if one side is a key and something modest, and the other is modest."""
    if (x in a.free) == (x in b.free):
        return None
    sign, moving, end = (1, a, b) if x in a.free else (-1, b, a)
    key = _key_of(moving, x)
    rest = linear(((term, c) for term, c in terms_of(moving)[0].items() if x not in term.free), terms_of(moving)[1])
    if rest.arrays or end.arrays or not (rest.range.within(_MODEST) and end.range.within(_MODEST)):
        return None
    return _Limit(key, sign, (end - rest) * sign)


def _key_of(index: Expr, x: Expr) -> Expr:
    return linear((term, c) for term, c in terms_of(index)[0].items() if x in term.free)


def _keys_of(indices: Sequence[Expr], x: Expr) -> tuple[Expr, ...]:
    return tuple(_key_of(index, x) for index in indices)


def _bounds(key: Expr, limits: Sequence[_Limit], fixed: frozenset[Expr]) -> Interval:
    def reach(sign: int, most: int) -> Expr:
        ends = (interval(limit.end, fixed).lo for limit in limits if limit.sign == sign)
        return maximum(minimum(min(most, _REACH), *ends), -2 * _REACH)

    return Interval(-reach(-1, -key.range.lo), reach(1, key.range.hi))


def _folded(expr: Expr, x: Expr, limits: Mapping[Expr, Sequence[_Limit]]) -> Expr:
    if expr.op not in ("min", "max", "lt", "le") or expr.args[0].type is not I64:
        return expr

    def holds(a: Expr, b: Expr, slack: int) -> bool:
        needed = _limit(a, b, x)
        known = limits.get(needed.key, ()) if needed else ()
        return any(needed and sign == needed.sign and at_most(end, needed.end, slack) for _, sign, end in known)

    (a, b), strict = expr.args, expr.op == "lt"
    if expr.op in ("lt", "le"):
        return TRUE if holds(a, b, -strict) else FALSE if holds(b, a, strict - 1) else expr
    low, high = (a, b) if holds(a, b, 0) else (b, a) if holds(b, a, 0) else (expr, expr)
    return low if expr.op == "min" else high


def _float_of(key: Expr) -> Expr | None:
    return key.args[0] if key.op in ("to_i32", "to_i64") and key.args[0].type.is_float else None


def _unrounded(source: Expr) -> Expr:
    """Rounding keeps a number between whole ends."""
    return source.args[0] if source.op in ("round", "floor") else source


def _unsaturated(key: Expr) -> Expr:
    source = _float_of(key)
    return assume(operation("truncate", source), Range(-_REACH, _REACH)) if source else key


def _is_within(key: Expr, lo: Expr, hi: Expr) -> Expr:
    if source := _float_of(key):
        key, lo, hi = _unrounded(source), *(apply(f"to_{source.type.name}", end) for end in (lo, hi))
    return all_of([apply("le", lo, key), apply("le", key, hi)])


def _keyed_reads(
    code: LoopCode, exprs: Sequence[Expr], x: Expr, reaches: Mapping[Expr, Expr]
) -> dict[Array, list[tuple[Expr, ...]]]:
    """The key on each axis of each read that moves by keys alone, and along an axis with a stride."""
    found: dict[Array, list[tuple[Expr, ...]]] = defaultdict(list)
    for read in loads_in(exprs):
        keys, layout = _keys_of(read.args, x), code.buffers[read.data].layout
        is_strided = any(key is not ZERO and not s.is_constant for key, s in zip(keys, layout.strides, strict=True))
        if is_strided and not layout.folds and all(key is ZERO or key in reaches for key in keys):
            found[read.data].append(keys)
    return found


def _fits(keys: Sequence[Expr], layout: Layout, reaches: Mapping[Expr, Expr]) -> Expr:
    pairs = [(key, stride) for key, stride in zip(keys, layout.strides, strict=True) if key is not ZERO]
    reach = linear((reaches[key] * minimum(apply("abs", stride), 2**31), 1) for key, stride in pairs)
    return apply("le", reach, _NEAR.hi)
