"""Reads loops as statements. Values that loops carry, or that outlive their elements, become temporaries."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, Float16Type, Float32Type, Float64Type, IndexType, IntegerType
from xdsl.ir import Attribute, Block, Operation, SSAValue

from lamina.analysis.affine import nests
from lamina.analysis.affine.accesses import is_pure
from lamina.analysis.affine.buffers import identity
from lamina.analysis.affine.forms import Form, Reader
from lamina.dialects.regions import values_of
from lamina.dialects.upstream.affine import AccessOp, IfOp
from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.loops.automatic.expressions import simplified
from lamina.passes.loops.automatic.polyhedra import Moment, Polyhedra
from lamina.passes.loops.automatic.statements import (
    Array,
    Compute,
    Element,
    Node,
    Statement,
    UnsupportedError,
    nodes,
    outside,
    rewritten,
    type_of,
)
from lamina.passes.plain.code import shape_of

LOOPS = ("affine.for", "scf.for")
LOADS = ("affine.load", "memref.load")
STORES = ("affine.store", "memref.store")

_SCALARS = {kind.name for kind in (IndexType, IntegerType, Float16Type, Float32Type, Float64Type)}
_MAX_HEIGHT = 200  # of an expression, which is walked by recursion
_MAX_DEPTH = 10  # of loops, each of which is tried as the innermost
_MAX_STATEMENTS = 48  # each pair is tested for dependences


class _Scope(NamedTuple):
    """Where an op runs: at the points of a polyhedron, and there only if each of the `guards` has its value."""

    counters: tuple[SSAValue, ...] = ()
    domain: tuple[Form, ...] = ()
    guards: tuple[tuple[Node, bool], ...] = ()


class Reading:
    """Of some loops that run one after another. `results` are the elements in which the last leaves its own."""

    def __init__(self, loops: Sequence[Operation], polyhedra: Polyhedra) -> None:
        self._polyhedra, self._reader, self._clock = polyhedra, Reader(arithmetic=True), count()
        self._inner = {value for op in (op for loop in loops for op in loop.walk()) for value in values_of(op)}
        self._counters: dict[SSAValue, Form] = {}  # each loop's counter, in terms of one that steps by 1
        self._nodes: ChainMap[SSAValue, Node] = ChainMap()
        self._heights: dict[Node, int] = {}
        self._loads: dict[Node, tuple[Element, Moment, _Scope]] = {}
        self._places: dict[SSAValue, Element] = {}  # of carried values
        self._arrays: dict[SSAValue | str, Array] = {}
        self._stores: list[Statement] = []
        for loop in loops:
            self._read_loop(loop, _Scope())
        self.results = [self._places[result] for result in loops[-1].results]
        self.statements = self._settled()

    def _read_block(self, block: Block, scope: _Scope, given: Mapping[SSAValue, Node] | None = None) -> list[Node]:
        """Gives what it yields."""
        *body, end = block.ops
        self._nodes = self._nodes.new_child(dict(given or {}))
        for op in body:
            self._read(op, scope)
        yielded, self._nodes = list(map(self._node, end.operands)), self._nodes.parents
        return yielded

    def _read(self, op: Operation, scope: _Scope) -> None:
        if op.name in LOOPS and not scope.guards:
            self._read_loop(op, scope)
        elif isinstance(op, IfOp):
            self._read_pieces(op, scope)
        elif op.name == "scf.if":
            self._read_choice(op, scope)
        elif op.name in LOADS:
            self._nodes[op.results[0]] = self._load(self._element(op, *op.operands), scope)
        elif op.name in STORES:
            value, element = op.operands[0], self._element(op, *op.operands[1:])
            self._store(element, self._node(value), op, scope)
            if self._heights.get(self._node(value)):  # later uses need not compute it again
                self._nodes[value] = self._load(element, scope)
        elif op.name == "affine.apply":
            self._nodes[op.results[0]] = self._form(self._reader.value(op.results[0]))
        elif op.name.startswith(("arith.", "math.")) and is_pure(op) and len(op.results) == 1:
            # A partial result may overflow where the running total did not.
            properties = {key: value for key, value in op.properties.items() if key != "overflowFlags"}
            operands, type = tuple(map(self._node, op.operands)), _scalar(op.results[0].type)
            self._nodes[op.results[0]] = self._measured(Compute(op.name, operands, type, properties))
        else:
            raise UnsupportedError(_reason_against(op))

    def _read_loop(self, loop: Operation, scope: _Scope) -> None:
        if len(scope.counters) == _MAX_DEPTH:
            raise UnsupportedError(f"it is more than {_MAX_DEPTH} loops deep")
        span, block = self._span(loop), loop.regions[0].block
        own, (first, *_) = Form.leaf(span.counter), span.lower
        value = self._form(first) + own * span.step if span.step > 1 else own
        self._counters[span.counter] = value
        bounds = [own if span.step > 1 and not k else self._form(form) for k, form in enumerate(span.constraints)]
        inside = _Scope((*scope.counters, span.counter), (*scope.domain, *bounds))

        inits = loop.operands[len(loop.operands) - len(loop.results) :]
        places = [self._place_for(init, loop, scope.counters) for init in inits]
        self._store_all(places, map(self._node, inits), loop, scope)
        carried = self._carried(block.args[1:], places, inside)
        self._store_all(places, self._read_block(block, inside, {span.counter: value, **carried}), loop, inside)
        self._nodes.update(self._carried(loop.results, places, scope))

    def _span(self, loop: Operation) -> nests.Span:
        spans = nests.spans(loop, self._reader)
        if not spans or (loop.name == "scf.for" and constant_of(loop.operands[2]) != spans[0].step):
            raise UnsupportedError("a loop does not count in `index` by a constant step")
        if spans[0].step > 1 and len(spans[0].lower) > 1:
            raise UnsupportedError("a loop with a step has several lower bounds")
        return spans[0]

    def _place_for(self, init: SSAValue, loop: Operation, counters: Sequence[SSAValue]) -> Element:
        """A value that one loop hands on to another stays where it is, so that nested sums are one sum."""
        block = init.owner if isinstance(init.owner, Block) else init.owner.parent
        if init in self._places and init.has_one_use() and block is loop.parent:
            return self._places[init]
        return Element.temporary(_scalar(init.type), counters)

    def _carried(self, values: Sequence[SSAValue], places: Sequence[Element], scope: _Scope) -> dict[SSAValue, Node]:
        self._places.update(zip(values, places, strict=True))
        return {value: self._load(self._places[value], scope) for value in values}

    def _read_pieces(self, branch: IfOp, scope: _Scope) -> None:
        """Each branch of an `affine.if` runs on its own polyhedra."""
        condition = [self._form(form) for form in nests.condition(branch, self._reader)]
        places = [Element.temporary(_scalar(type), scope.counters) for type in branch.result_types]
        for region, pieces in zip(branch.regions, ([condition], outside(condition)), strict=True):
            for piece in pieces if region.blocks else ():
                part = scope._replace(domain=(*scope.domain, *piece))
                self._store_all(places, self._read_block(region.block, part), branch, part._replace(guards=()))
        self._nodes.update(self._carried(branch.results, places, scope))

    def _read_choice(self, branch: Operation, scope: _Scope) -> None:
        """Both branches of an `scf.if` run. That is safe, since whatever could fail in one is behind a `cf.assert`."""
        condition = self._node(branch.operands[0])
        inner = ((*scope.guards, (condition, is_taken)) for is_taken in (True, False))
        yielded = [
            self._read_block(region.block, scope._replace(guards=guards))
            for region, guards in zip(branch.regions, inner, strict=True)
            if region.blocks
        ]
        for result, *pair in zip(branch.results, *yielded, strict=True):
            self._nodes[result] = self._select(condition, *pair)

    def _node(self, value: SSAValue) -> Node:
        _scalar(value.type)
        return self._nodes.get(value, value)

    def _form(self, form: Form) -> Form:
        if any(value not in self._counters and value in self._inner for value in form.values):
            raise UnsupportedError("a bound or a subscript is computed inside it")
        return form.substitute(self._counters)

    def _element(self, access: Operation, memref: SSAValue, *indices: SSAValue) -> Element:
        if memref in self._inner:
            raise UnsupportedError("a memref is made inside it")
        shape = tuple(None if extent == DYNAMIC_INDEX else extent for extent in shape_of(memref))
        array = self._arrays.setdefault(identity(memref), Array(_scalar(ops.element_of(memref)), shape, memref))
        reader = self._reader
        forms = reader.results(access.map, indices) if isinstance(access, AccessOp) else map(reader.value, indices)
        return Element(array, tuple(map(self._form, forms)))

    def _load(self, element: Element, scope: _Scope) -> Node:
        """A stand-in, until it is known whether the element still holds the value where that is used."""
        stand_in = Compute("load", (), element.type)
        self._loads[stand_in] = element, Moment(scope.counters, next(self._clock)), scope
        return stand_in

    def _select(self, condition: Node, chosen: Node, otherwise: Node) -> Node:
        return self._measured(Compute("arith.select", (condition, chosen, otherwise), type_of(chosen)))

    def _measured(self, node: Compute) -> Node:
        self._heights[node] = 1 + max((self._heights.get(operand, 0) for operand in node.operands), default=0)
        if self._heights[node] > _MAX_HEIGHT:
            raise UnsupportedError(f"an expression is more than {_MAX_HEIGHT} ops deep")
        return node

    def _store_all(self, targets: Sequence[Element], values: Iterable[Node], op: Operation, scope: _Scope) -> None:
        for target, value in zip(targets, values, strict=True):
            self._store(target, value, op, scope)

    def _store(self, target: Element, value: Node, op: Operation, scope: _Scope) -> None:
        for condition, is_taken in reversed(scope.guards):
            old = self._load(target, scope)
            value = self._select(condition, *((value, old) if is_taken else (old, value)))
        self._stores.append(Statement(scope.counters, scope.domain, target, value, next(self._clock), op))
        if len(self._stores) > _MAX_STATEMENTS:
            raise UnsupportedError(f"it has more than {_MAX_STATEMENTS} stores")

    def _settled(self) -> list[Statement]:
        """The stores, which read each element themselves unless it has changed since it was loaded."""
        saved: dict[Node, Statement] = {}
        settled: list[Statement] = []
        for store in self._stores:
            reads: dict[Node, Node] = {}
            for load in filter(self._loads.__contains__, nodes(store.value)):
                element, moment, scope = self._loads[load]
                if self._changes(element, moment, store):
                    if load not in saved:
                        copy = Element.temporary(element.type, scope.counters)
                        saved[load] = Statement(
                            scope.counters, scope.domain, copy, element, moment.position, store.source
                        )
                    element = saved[load].target
                reads[load] = element
            settled.append(replace(store, value=simplified(rewritten(store.value, reads))))
        useful = [each for each in (*settled, *saved.values()) if each.value != each.target]
        return sorted(useful, key=lambda statement: statement.position)

    def _changes(self, element: Element, since: Moment, user: Statement) -> bool:
        depth = len(since.counters)

        def may_intervene(other: Statement) -> bool:
            is_in_inner_loop = len(user.counters) > depth and user.counters[depth] in other.counters
            return since.position < other.position and (other.position < user.position or is_in_inner_loop)

        return any(
            not self._polyhedra.conflicts(other, user, [(other.target, element)], since).is_empty()
            for other in self._stores
            if other.target.array is element.array and may_intervene(other)
        )


def _scalar(type: Attribute) -> Attribute:
    if type.name not in _SCALARS:
        raise UnsupportedError(f"it computes with `{type}`")
    return type


def _reason_against(op: Operation) -> str:
    if op.name in LOOPS:
        return "data decide whether a loop inside it runs"
    if op.name == "cf.assert":
        return "an access or a division in it must be checked in every round"
    return f"it holds `{op.name}`"
