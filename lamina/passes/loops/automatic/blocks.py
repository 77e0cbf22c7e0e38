"""Computes products a block at a time in registers, from a panel of the right operand that stays in the cache.

The terms that all elements of a block have are its bulk. Any others are the rest, as are the statements that the
products depend on and that depend on them, such as an elimination's divisions. The rest runs as ordinary loops.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.ir import SSAValue

from lamina.analysis import register_blocks
from lamina.analysis.affine.forms import Form
from lamina.analysis.affine.polyhedra import projected
from lamina.dialects import facts
from lamina.passes.loops.automatic.bodies import Body
from lamina.passes.loops.automatic.code import Span
from lamina.passes.loops.automatic.context import Context
from lamina.passes.loops.automatic.dependences import Kind, binding
from lamina.passes.loops.automatic.products import Product
from lamina.passes.loops.automatic.statements import (
    Array,
    Element,
    Node,
    Statement,
    followers,
    outside,
    rewritten,
    type_of,
    unknown,
)
from lamina.passes.loops.automatic.storage import Window

_MIN_ROWS = 4
_RUNS_A_STEP = 4  # a product does that many in the time that another statement does one


class _Corner(NamedTuple):
    row: Form
    column: Form


@dataclass(frozen=True)
class Blocks:
    """`places` are the row and the column of the element that each statement stores."""

    products: Sequence[Product]
    places: Mapping[Statement, _Corner]
    height: int
    width: int
    is_rest_first: bool = False

    def inside(self, statement: Statement, corner: _Corner) -> Statement:
        row, column = self.places[statement]
        return statement.within(row, corner.row, self.height).within(column, corner.column, self.width)

    def throughout(self, product: Product, constraint: Form, corner: _Corner) -> Form:
        """A constraint at the element of a block where it is hardest to meet."""
        sides = ((product.row, corner.row, self.height), (product.column, corner.column, self.width))
        ends = {own: start + (size - 1 if constraint.coefficient(own) < 0 else 0) for own, start, size in sides}
        return constraint.substitute(ends)

    def common(self, product: Product, corner: _Corner) -> list[Form]:
        return [self.throughout(product, limit, corner) for limit in product.limits]

    def bulk(self, product: Product, corner: _Corner) -> Statement:
        return self.inside(product.statement, corner).where(*self.common(product, corner))

    def rest(self, corner: _Corner) -> list[Statement]:
        pieces = {
            product.statement: list(outside([c for c in self.common(product, corner) if c not in product.limits]))
            for product in self.products
        }
        return [self.inside(s, corner).where(*piece) for s in self.places for piece in pieces.get(s, [[]])]


def plan_blocks(context: Context, statements: Sequence[Statement], products: Sequence[Product]) -> Blocks | None:
    """For a group of statements that depend on each other, if they allow it."""
    lead, dependences = products[0], context.dependences
    target = lead.statement.target
    if any(statement.target.array is not target.array for statement in statements):
        return None

    def place(statement: Statement, counter: SSAValue) -> Form:
        axis = next(axis for axis, form in enumerate(target.subscripts) if counter in form.values)
        own, leading = (each.target.substitute(each.bound).subscripts[axis] for each in (statement, lead.statement))
        return Form.leaf(counter) + (own - leading) * target.subscripts[axis].coefficient(counter)

    places = {s: _Corner(place(s, lead.row), place(s, lead.column)) for s in statements}
    edges = binding(dependences.among(statements))
    if not all(dependences.go_forward(edges, lambda s, axis=axis: places[s][axis]) for axis in (0, 1)):
        return None
    products = [p for p in products if not p.batch and places[p.statement] == (Form.leaf(p.row), Form.leaf(p.column))]
    height = register_blocks.rows(context.target, max(len(product.rights) for product in products))
    height = min(height, len(lead.statement.fixed_range(lead.row) or range(height)))
    width = register_blocks.VECTORS * context.lanes([product.statement for product in products])
    blocks, corner = Blocks(products, places, height, width), _Corner(Form.leaf(unknown()), Form.leaf(unknown()))

    bulks, rest = [blocks.bulk(product, corner) for product in products], blocks.rest(corner)
    inward, outward = binding(dependences.between(rest, bulks)), binding(dependences.between(bulks, rest))
    are_operands_stored = any(e.kind is Kind.FLOW for e in inward) or any(e.kind is Kind.ANTI for e in outward)
    if are_operands_stored or (inward and outward) or height < 2:
        return None
    if any(e.source is not e.sink or e.kind is not Kind.TARGET for e in binding(dependences.among(bulks))):
        return None
    return replace(blocks, is_rest_first=bool(inward))


def write_blocks(context: Context, blocks: Blocks) -> None:
    """A lone product that turns out to have too few rows to repay a panel runs as ordinary loops."""
    code, lead = context.code, blocks.products[0]
    context.say(lead.statement, f"a product, in blocks of {blocks.height} x {blocks.width}")
    rows = code.span_of([(lead.statement, Form.leaf(lead.row))]).size
    is_tall = code.doubts([rows - min(blocks.height, _MIN_ROWS)] if len(blocks.places) == 1 else [])
    with code.when(is_tall):
        _write_slices(context, blocks)
    if is_tall:
        with code.unless(is_tall):
            context.at_edge.write([lead.statement])


def _write_slices(context: Context, blocks: Blocks) -> None:
    """Takes as many of the terms at a time as a panel holds, where their order allows."""
    statements, code = list(blocks.places), context.code
    lead, edges = blocks.products[0], context.dependences.among(statements)
    term = lead.terms[0]
    panel_bytes = register_blocks.ACROSS * blocks.width * lead.statement.widest_bytes * len(lead.rights)
    depth, fixed = register_blocks.panel_bytes(context.target) // panel_bytes, lead.statement.fixed_range(term)
    is_alone = len(statements) == 1 and all(edge.kind is Kind.TARGET for edge in edges)
    if not is_alone or len(lead.terms) > 1 or (fixed is not None and len(fixed) <= depth):
        _Writer(context, blocks, {}).write()
        return
    with code.loop_over(code.span_of([(lead.statement, Form.leaf(term))]), depth) as start:
        part = lead.statement.within(Form.leaf(term), start, depth)
        product = lead._replace(statement=part, limits=[*lead.limits, *part.constraints[-2:]])
        with code.at_depth(0):
            window = Window(start, code.least(context.storage.whole([(part, Form.leaf(term))]).size, depth))
        sliced = replace(blocks, products=[product], places={part: blocks.places[lead.statement]})
        _Writer(context, sliced, {term: window}).write()


class _Writer:
    def __init__(self, context: Context, blocks: Blocks, windows: Mapping[SSAValue, Window]) -> None:
        self._context, self._code, self._storage = context, context.code, context.storage
        self._blocks, self._windows = blocks, windows
        self._edges = context.dependences.among(list(blocks.places))
        # If no operand is computed along the way, all can be copied ahead.
        self._are_operands_ready = not any(edge.kind is Kind.FLOW for edge in self._edges)
        self._copies: dict[Statement, dict[Node, Element]] = {product.statement: {} for product in blocks.products}

    def write(self) -> None:
        context, code, blocks = self._context, self._code, self._blocks
        across = register_blocks.ACROSS if self._are_operands_ready else 1
        width, statements = across * blocks.width, list(blocks.places)
        is_parallel = context.dependences.are_level(self._edges, lambda s: blocks.places[s].column)
        work = context.work(statements) if is_parallel else None
        columns = code.span_of([(statement, place.column) for statement, place in blocks.places.items()])
        with ExitStack() as stack:
            for product in blocks.products if self._are_operands_ready else ():
                stack.enter_context(self._storage.windows(self._left_copies(product)))
                everywhere = projected(product.statement.conditions, product.column)
                self._copy(context.quiet, product, product.lefts, [everywhere])
            left = stack.enter_context(
                context.shared_loop(statements[0], columns, width, work and work // _RUNS_A_STEP)
            )
            for product in blocks.products:
                stack.enter_context(self._storage.windows(self._panels(product, left, width), is_zeroed=True))
                if self._are_operands_ready:
                    panel = product.statement.within(Form.leaf(product.column), left, width)
                    self._copy(context.at_edge, product, product.rights, [projected(panel.conditions, product.row)])
            rows = [(s.within(place.column, left, width), place.row) for s, place in blocks.places.items()]
            top = stack.enter_context(code.loop_over(code.span_of(rows), blocks.height))
            if across > 1:
                right = code.least(left + width, columns.stop)
                left = stack.enter_context(code.loop(left, right, blocks.width)).counter
            self._write_block(_Corner(top, left))

    def _whole(self, product: Product, counter: SSAValue) -> Window:
        return self._windows.get(counter) or self._storage.whole([(product.statement, Form.leaf(counter))])

    def _left_copies(self, product: Product) -> dict[Array, dict[int, Window]]:
        """Of the operands that would take arithmetic, or a new cache line, for each term."""
        counters, term = (product.row, *product.terms), product.terms[-1]
        copies = {
            left: Element.temporary(type_of(left), counters)
            for left in product.lefts
            if left in followers(left, term) and not (isinstance(left, Element) and left.stride(term) in (1, -1))
        }
        self._copies[product.statement] |= copies
        return {copy.array: dict(enumerate(self._whole(product, c) for c in counters)) for copy in copies.values()}

    def _panels(self, product: Product, left: Form, width: int) -> dict[Array, dict[int, Window]]:
        panels = {
            right: Element.temporary(type_of(right), (*product.terms, product.column)) for right in product.rights
        }
        self._copies[product.statement] |= panels
        windows = [*(self._whole(product, term) for term in product.terms), Window(left, Form.number(width))]
        return {panel.array: dict(enumerate(windows)) for panel in panels.values()}

    def _copy(
        self, context: Context, product: Product, operands: Sequence[Node], pieces: Iterable[Sequence[Form]]
    ) -> None:
        copies = self._copies[product.statement]
        for piece in pieces:
            context.write([_assignment(product, copies[each], each, piece) for each in operands if each in copies])

    def _write_block(self, corner: _Corner) -> None:
        blocks, edge = self._blocks, self._context.at_edge
        if blocks.is_rest_first:
            edge.write(blocks.rest(corner))
        for product in blocks.products:
            if not self._are_operands_ready:  # so copies what the block above did not need
                above = corner._replace(row=corner.row - blocks.height)
                needed, held = (projected(blocks.bulk(product, at).conditions, product.row) for at in (corner, above))
                news = outside([form for form in held if form not in needed])
                self._copy(edge, product, product.rights, ([*needed, *piece] for piece in news))
            self._write_bulk(product, corner)
        if not blocks.is_rest_first:
            edge.write(blocks.rest(corner))

    def _write_bulk(self, product: Product, corner: _Corner) -> None:
        """A block that lacks some elements is computed whole in a scratch copy."""
        code, blocks, statement = self._code, self._blocks, product.statement
        common = blocks.common(product, corner)
        spans = [code.span([form for form in common if term in form.values], term) for term in product.terms]
        cells = [form for form in blocks.inside(statement, corner).conditions if form not in product.limits]
        rows = [corner.row + row for row in range(blocks.height)]
        with code.when(span.size - 1 for span in spans):
            is_full = code.doubts(blocks.throughout(product, form, corner) for form in cells)
            with code.when(is_full):
                self._write_registers(product, corner, spans, statement.target, rows)
            if not is_full:
                return
            scratch = Element.temporary(statement.target.type, (product.row, product.column))
            window = {
                0: Window(corner.row, Form.number(blocks.height)),
                1: Window(corner.column, Form.number(blocks.width)),
            }
            with code.unless(is_full), self._storage.windows({scratch.array: window}, is_zeroed=True):
                held = code.span(projected(cells, product.column), product.row)
                with code.when([*held.conditions, held.size - 1]):
                    self._context.at_edge.write([_assignment(product, scratch, statement.target, cells)])
                    nearest = [code.least(code.greatest(row, held.start), held.stop - 1) for row in rows]
                    self._write_registers(product, corner, spans, scratch, nearest)
                    self._context.at_edge.write([_assignment(product, statement.target, scratch, cells)])

    def _write_registers(
        self, product: Product, corner: _Corner, spans: Sequence[Span], target: Element, rows: Sequence[Form]
    ) -> None:
        """`rows` are those whose left operands the block's rows take."""
        code, storage, statement, width = self._code, self._storage, product.statement, self._blocks.width
        value, code.source = rewritten(statement.value, dict(self._copies[statement])), statement.source
        with code.loop(Form.number(0), Form.number(width), marks={facts.VECTORIZE: width}) as lanes:
            here = {**statement.bound, product.column: corner.column + lanes.counter}
            results = [target.substitute({**here, product.row: corner.row + row}) for row in range(len(rows))]

            def accumulate(spans: Sequence[Span], totals: Sequence[SSAValue]) -> Sequence[SSAValue]:
                if not spans:
                    body = Body(code, storage)
                    parts = zip(rows, totals, strict=True)
                    return [body.value(value, {**here, product.row: row}, {statement.target: t}) for row, t in parts]
                with code.loop(spans[0].start, spans[0].stop, initial=totals) as loop:
                    here[spans[0].value] = loop.counter
                    loop.carried = accumulate(spans[1:], loop.carried)
                return loop.carried

            for result, total in zip(results, accumulate(spans, list(map(storage.load, results))), strict=True):
                storage.store(total, result)


def _assignment(product: Product, target: Element, value: Node, constraints: Sequence[Form]) -> Statement:
    """A statement of its own, over those of the product's counters that the target follows."""
    statement = product.statement
    counters = tuple(counter for counter in statement.free if target.follows(counter))
    target, value = target.substitute(statement.bound), rewritten(value, {}, statement.bound)
    return Statement(counters, tuple(constraints), target, value, statement.position, statement.source)
