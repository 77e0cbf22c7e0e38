"""Reads loops as statements. Values that loops carry, or that outlive their elements, become temporaries."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from xdsl.dialects.builtin import DYNAMIC_INDEX, Float16Type, Float32Type, Float64Type, IndexType, IntegerType
from xdsl.ir import Attribute, Block, Operation, SSAValue

from lamina.analysis.affine import nests
from lamina.analysis.affine.accesses import is_pure
from lamina.analysis.affine.buffers import identity
from lamina.analysis.affine.forms import Form, Reader
from lamina.dialects.upstream.affine import ForOp, LoadOp, StoreOp
from lamina.passes import ops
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
)
from lamina.passes.plain.code import shape_of

_SCALARS = (IndexType, IntegerType, Float16Type, Float32Type, Float64Type)
_MAX_HEIGHT = 200  # of an expression, which is walked by recursion
_MAX_STATEMENTS = 48  # each pair is tested for dependences

# What `select(compare(a, b), a, b)` is, and `select(compare(a, b), b, a)`.
_EXTREMES = {
    f"{sign}{order}{edge}": (f"arith.{first}{sign}i", f"arith.{second}{sign}i")
    for sign in "su"
    for edge in "te"
    for order, first, second in (("l", "min", "max"), ("g", "max", "min"))
}


class Reading:
    """Of some loops that run one after another. `results` are the elements in which the last leaves its own."""

    def __init__(self, loops: Sequence[ForOp], polyhedra: Polyhedra) -> None:
        self._polyhedra, self._reader, self._clock = polyhedra, Reader(arithmetic=True), count()
        self._inner = {
            value
            for op in (op for loop in loops for op in loop.walk())
            for value in (*op.results, *(arg for region in op.regions for block in region.blocks for arg in block.args))
        }
        self._counters: dict[SSAValue, Form] = {}  # each loop's counter, in terms of one that steps by 1
        self._nodes: ChainMap[SSAValue, Node] = ChainMap()
        self._heights: dict[Node, int] = {}
        self._loads: dict[Node, tuple[Element, Moment]] = {}
        self._places: dict[SSAValue, Element] = {}  # of carried values
        self._arrays: dict[SSAValue | str, Array] = {}
        self._stores: list[Statement] = []
        self._domains: dict[Moment, tuple[Form, ...]] = {}
        for loop in loops:
            self._read_loop(loop, (), ())
        self.results = [self._places[result] for result in loops[-1].results]
        self.statements = self._settled()

    def _read_block(self, block: Block, counters: tuple[SSAValue, ...], domain: tuple[Form, ...]) -> None:
        for op in list(block.ops)[:-1]:
            if isinstance(op, ForOp):
                self._read_loop(op, counters, domain)
            elif op.name == "affine.if" and not op.results:
                self._read_branches(op, counters, domain)
            elif isinstance(op, LoadOp):
                self._nodes[op.results[0]] = self._load(self._element(op), counters, domain)
            elif isinstance(op, StoreOp):
                self._store(element := self._element(op), op.value, op, counters, domain)
                if self._heights.get(self._node(op.value)):  # later uses need not compute it again
                    self._nodes[op.value] = self._load(element, counters, domain)
            elif op.name == "affine.apply":
                self._nodes[op.results[0]] = self._form(self._reader.value(op.results[0]))
            elif op.name.startswith(("arith.", "math.")) and is_pure(op) and len(op.results) == 1:
                self._nodes[op.results[0]] = self._computed(op)
            else:
                raise UnsupportedError(f"it holds `{op.name}`")

    def _read_loop(self, loop: ForOp, counters: tuple[SSAValue, ...], domain: tuple[Form, ...]) -> None:
        span, block = nests.span(loop), loop.body.block
        own, (first, *others) = Form.leaf(span.counter), span.lower
        if span.step > 1 and others:
            raise UnsupportedError("a loop with a step has several lower bounds")
        value = self._form(first) + own * span.step if span.step > 1 else own
        self._counters[span.counter] = self._nodes[span.counter] = value
        bounds = [own if span.step > 1 and not k else self._form(form) for k, form in enumerate(span.constraints)]
        inside = (*counters, span.counter), (*domain, *bounds)

        places = [self._place_for(init, loop, counters) for init in loop.inits]
        for place, init in zip(places, loop.inits, strict=True):
            self._store(place, init, loop, counters, domain)
        self._nodes = self._nodes.new_child()
        self._carry(block.args[1:], places, *inside)
        self._read_block(block, *inside)
        assert block.last_op
        for place, yielded in zip(places, block.last_op.operands, strict=True):
            self._store(place, yielded, loop, *inside)
        self._nodes = self._nodes.parents
        self._carry(loop.results, places, counters, domain)

    def _place_for(self, init: SSAValue, loop: ForOp, counters: Sequence[SSAValue]) -> Element:
        """A value that one loop hands on to another stays where it is, so that nested sums are one sum."""
        block = init.owner if isinstance(init.owner, Block) else init.owner.parent
        if init in self._places and init.has_one_use() and block is loop.parent:
            return self._places[init]
        return Element.temporary(_scalar(init.type), counters)

    def _carry(
        self,
        values: Sequence[SSAValue],
        places: Sequence[Element],
        counters: tuple[SSAValue, ...],
        domain: tuple[Form, ...],
    ) -> None:
        for value, place in zip(values, places, strict=True):
            self._places[value], self._nodes[value] = place, self._load(place, counters, domain)

    def _read_branches(self, branch: Operation, counters: tuple[SSAValue, ...], domain: tuple[Form, ...]) -> None:
        condition = [self._form(form) for form in nests.condition(branch, self._reader)]
        for region, pieces in zip(branch.regions, ([condition], outside(condition)), strict=True):
            for piece in pieces if region.blocks else ():
                self._nodes = self._nodes.new_child()
                self._read_block(region.block, counters, (*domain, *piece))
                self._nodes = self._nodes.parents

    def _node(self, value: SSAValue) -> Node:
        _scalar(value.type)
        return self._nodes.get(value, value)

    def _form(self, form: Form) -> Form:
        if any(value not in self._counters and value in self._inner for value in form.values):
            raise UnsupportedError("a bound or a subscript is computed inside it")
        return form.substitute(self._counters)

    def _element(self, op: LoadOp | StoreOp) -> Element:
        shape = tuple(None if extent == DYNAMIC_INDEX else extent for extent in shape_of(op.memref))
        array = self._arrays.setdefault(
            identity(op.memref), Array(_scalar(ops.element_of(op.memref)), shape, op.memref)
        )
        return Element(array, tuple(map(self._form, self._reader.results(op.map, op.indices))))

    def _load(self, element: Element, counters: tuple[SSAValue, ...], domain: tuple[Form, ...]) -> Node:
        """A stand-in, until it is known whether the element still holds the value where that is used."""
        stand_in, moment = Compute("load", (), element.type), Moment(counters, next(self._clock))
        self._loads[stand_in], self._domains[moment] = (element, moment), domain
        return stand_in

    def _computed(self, op: Operation) -> Node:
        name, operands = op.name, tuple(map(self._node, op.operands))
        test = op.operands[0].owner if name == "arith.select" else None
        if isinstance(test, Operation) and test.name == "arith.cmpi" and ops.predicate_of(test) in _EXTREMES:
            orders = (tuple(test.operands), tuple(test.operands)[::-1])
            if (chosen := tuple(op.operands[1:])) in orders:
                name, operands = _EXTREMES[ops.predicate_of(test)][orders.index(chosen)], operands[1:]
        # A partial result may overflow where the running total did not.
        properties = {key: value for key, value in op.properties.items() if key != "overflowFlags"}
        node = Compute(name, operands, _scalar(op.results[0].type), properties)
        self._heights[node] = 1 + max((self._heights.get(operand, 0) for operand in operands), default=0)
        if self._heights[node] > _MAX_HEIGHT:
            raise UnsupportedError(f"an expression is more than {_MAX_HEIGHT} ops deep")
        return node

    def _store(
        self, target: Element, value: SSAValue, op: Operation, counters: tuple[SSAValue, ...], domain: tuple[Form, ...]
    ) -> None:
        self._stores.append(Statement(counters, domain, target, self._node(value), next(self._clock), op))
        if len(self._stores) > _MAX_STATEMENTS:
            raise UnsupportedError(f"it has more than {_MAX_STATEMENTS} stores")

    def _settled(self) -> list[Statement]:
        """The stores, which read each element themselves unless it has changed since it was loaded."""
        saved: dict[Node, Statement] = {}
        settled: list[Statement] = []
        for store in self._stores:
            reads: dict[Node, Node] = {}
            for load in filter(self._loads.__contains__, nodes(store.value)):
                element, moment = self._loads[load]
                if self._changes(element, moment, store):
                    if load not in saved:
                        copy, domain = Element.temporary(element.type, moment.counters), self._domains[moment]
                        saved[load] = Statement(moment.counters, domain, copy, element, moment.position, store.source)
                    element = saved[load].target
                reads[load] = element
            settled.append(replace(store, value=rewritten(store.value, reads)))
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
    if not isinstance(type, _SCALARS):
        raise UnsupportedError(f"it computes with `{type}`")
    return type
