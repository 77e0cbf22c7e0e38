"""Gives the several ways of writing one computation the same statements, with no more dependences than it needs."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product

import islpy as isl
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import SSAValue

from lamina.analysis.affine.forms import Form
from lamina.dialects.upstream.defining import constant_of
from lamina.passes.loops.automatic.expressions import as_sum
from lamina.passes.loops.automatic.polyhedra import Moment, Polyhedra
from lamina.passes.loops.automatic.statements import Array, Element, Node, Statement, rewritten, unknown

_MAX_UNROLLED = 49  # terms of a sum
_MAX_UNROLLED_ROUNDS = 9  # of one of its loops
_MAX_UNROLLED_OPS = 200
_Loops = tuple[SSAValue, ...]


def normalized(
    statements: Sequence[Statement], polyhedra: Polyhedra, is_needed_later: Callable[[Array], bool], strict_fp: bool
) -> list[Statement]:
    found = list(statements)
    for array in _written(found):
        found = _privatized(found, array, polyhedra, is_needed_later(array))
    for array in _written(found):
        if not array.memref and not is_needed_later(array):
            ways = (found, _summed_onto_target(found, array, strict_fp))
            found = next(filter(None, (_accumulated_in_place(way, array, polyhedra) for way in ways if way)), found)
    return [_unrolled(statement, found) for statement in found]


def _written(statements: Sequence[Statement]) -> list[Array]:
    return list(dict.fromkeys(statement.target.array for statement in statements))


def _renamed(statement: Statement, array: Array, rename: Callable[[Element], Element]) -> Statement:
    changes: dict[Node, Node] = {each: rename(each) for each in statement.reads if each.array is array}
    target = rename(statement.target) if statement.target.array is array else statement.target
    return replace(statement, target=target, value=rewritten(statement.value, changes))


def _privatized(statements: list[Statement], array: Array, polyhedra: Polyhedra, is_kept: bool) -> list[Statement]:
    """Gives each round its own copy of a scratch array that it fills before it reads."""
    users = [statement for statement in statements if array in statement.arrays]
    if not array.memref or all(other.rank <= array.rank for user in users for other in user.arrays):
        return statements
    if (regions := _private_regions(users, (), array, polyhedra)) is None:
        return statements
    changed: dict[Statement, Statement] = {}
    last_copies: list[Statement] = []
    for loops, inside in regions:
        copies, rounds = Array(array.type, (None,) * len(loops) + array.shape), tuple(map(Form.leaf, loops))
        for user in inside:
            changed[user] = _renamed(user, array, lambda e, to=copies, by=rounds: Element(to, by + e.subscripts))
        if is_kept:
            last_copies += _copies_back(inside, loops, array, copies, polyhedra)
    return sorted([*(changed.get(each, each) for each in statements), *last_copies], key=lambda each: each.position)


def _private_regions(
    users: list[Statement], loops: _Loops, array: Array, polyhedra: Polyhedra
) -> list[tuple[_Loops, list[Statement]]] | None:
    """The innermost loops whose rounds read only what they have stored, with their statements. They hold all users."""
    depth = len(loops)
    if loops and any(each.follows(loops[-1]) for user in users for each in user.elements if each.array is array):
        return None
    if loops and not _reads_own_stores(users, Moment(loops, users[0].position - 0.5), array, polyhedra):
        return None
    if all(len(user.counters) > depth for user in users):
        inner = [
            _private_regions([user for user in users if counter in user.counters], (*loops, counter), array, polyhedra)
            for counter in dict.fromkeys(user.counters[depth] for user in users)
        ]
        if all(inner):
            return [region for regions in inner for region in regions or ()]
    return [(loops, users)] if loops else None


def _reads_own_stores(users: list[Statement], since: Moment, array: Array, polyhedra: Polyhedra) -> bool:
    writers = [user for user in users if user.target.array is array]
    for user, read in ((each, read) for each in users for read in each.reads if read.array is array):
        served = (polyhedra.conflicts(writer, user, [(writer.target, read)], since).range() for writer in writers)
        if not reduce(isl.Set.subtract, served, polyhedra.domain(user)).is_empty():
            return False
    return bool(writers)


def _copies_back(
    users: list[Statement], loops: _Loops, array: Array, copies: Array, polyhedra: Polyhedra
) -> Iterator[Statement]:
    """Statements that give each element the value that the last round to store it has left."""
    rounds = [Form.leaf(counter) for counter in loops]
    writes = (
        polyhedra.values(user, user.target.subscripts)
        .intersect_domain(polyhedra.domain(user))
        .reverse()
        .apply_range(polyhedra.values(user, rounds))
        for user in users
        if user.target.array is array
    )
    last = reduce(isl.Map.union, writes).coalesce().lexmax().reverse().wrap().flatten().coalesce()
    for piece in last.get_basic_sets():
        counters = (*loops, *(unknown() for _ in array.shape))
        forms, domain = tuple(map(Form.leaf, counters)), tuple(polyhedra.constraints(piece, counters))
        target, position = Element(array, forms[len(loops) :]), users[-1].position + 0.5
        yield Statement(counters, domain, target, Element(copies, forms), position, users[-1].source)


def _summed_onto_target(statements: list[Statement], array: Array, strict_fp: bool) -> list[Statement] | None:
    """`s = 0; s += t...; a = f(a - s)` -> `s = a; s -= t...; a = f(s)`, and the same for `a + s`."""
    users = [statement for statement in statements if array in statement.arrays]
    if len(users) < 3 or not _is_zero(users[0].value) or (strict_fp and not isinstance(array.type, IntegerType)):
        return None
    first, *middle, last = users
    total, home = first.target, last.target
    joins = [node for node in last.operations if not {total, home}.isdisjoint(node.operands)]
    if len(joins) != 1 or not (join := as_sum(joins[0], home)) or join.term != total:
        return None
    changed = {first: replace(first, value=home), last: replace(last, value=rewritten(last.value, {joins[0]: total}))}
    for statement in middle:
        if statement.target != total or not (step := as_sum(statement.value, total)):
            return None
        changed[statement] = replace(statement, value=step._replace(sign=step.sign * join.sign).node)
    return [changed.get(statement, statement) for statement in statements]


def _is_zero(node: Node) -> bool:
    return isinstance(node, SSAValue) and constant_of(node) == 0


def _accumulated_in_place(statements: list[Statement], array: Array, polyhedra: Polyhedra) -> list[Statement] | None:
    """Keeps a temporary scalar in the element that it ends up in, if nothing else touches that meanwhile."""
    first, *_, last = [statement for statement in statements if array in statement.arrays] * 2
    home, own = last.target, Element(array, tuple(map(Form.leaf, last.counters)))
    if first.target != own or first.counters != last.counters or first.constraints != last.constraints:
        return None
    if not home.array.memref or home.type != array.type or not all(map(home.follows, last.counters[-1:])):
        return None
    since = Moment(first.counters, first.position)
    for other in statements:
        pairs = [(each, home) for each in other.elements if each.array is home.array]
        if other is last:
            other, pairs = replace(last, position=last.position - 0.25), [p for p in pairs if p[0] in last.reads]
        if first.position < other.position and pairs and not polyhedra.conflicts(other, last, pairs, since).is_empty():
            return None
    renamed = (_renamed(each, array, lambda _: home) if array in each.arrays else each for each in statements)
    return [statement for statement in renamed if statement.value != statement.target]


def _unrolled(statement: Statement, statements: Sequence[Statement]) -> Statement:
    """Writes out a short sum, such as a convolution's, whose loops hold nothing else."""
    target, counters = statement.target, statement.counters
    depth = max((k + 1 for k, counter in enumerate(counters) if target.follows(counter)), default=0)
    summed, ranges = counters[depth:], [statement.fixed_range(counter) for counter in counters[depth:]]
    rounds = [len(each or ()) for each in ranges]
    if not (depth and summed and 0 < math.prod(rounds) <= _MAX_UNROLLED and max(rounds) <= _MAX_UNROLLED_ROUNDS):
        return statement
    if math.prod(rounds) * len(statement.operations) > _MAX_UNROLLED_OPS:
        return statement
    bounds = [form for form in statement.constraints if not set(summed).isdisjoint(form.values)]
    is_alone = not any(summed[0] in other.counters for other in statements if other is not statement)
    is_box = all(list(map(abs, form.terms.values())) == [1] and next(iter(form.terms)) in summed for form in bounds)
    if not (is_alone and is_box and [read for read in statement.reads if read.array is target.array] == [target]):
        return statement
    total: Node = target
    for point in product(*(each or () for each in ranges)):
        total = rewritten(statement.value, {target: total}, dict(zip(summed, map(Form.number, point), strict=True)))
    constraints = tuple(form for form in statement.constraints if form not in bounds)
    return replace(statement, counters=counters[:depth], constraints=constraints, value=total)
