"""A loop nest as statements: each stores the value of an expression, at every point of a polyhedron."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from xdsl.ir import Attribute, Block, Operation, SSAValue

from lamina.analysis.affine.forms import Form
from lamina.dialects.upstream.defining import bits_of
from lamina.passes import ops

Bindings = Mapping[SSAValue, Form]


class UnsupportedError(Exception):
    """Says why some loops stay as they are."""


def unknown() -> SSAValue:
    """An index that belongs to no loop, to stand in forms."""
    return Block(arg_types=[ops.INDEX]).args[0]


@dataclass(eq=False)
class Array:
    """A memref, or without one a temporary, whose storage is chosen with the loops. `None` is a dynamic extent."""

    type: Attribute
    shape: tuple[int | None, ...]
    memref: SSAValue | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)


@dataclass(frozen=True)
class Element:
    array: Array
    subscripts: tuple[Form, ...]

    @staticmethod
    def temporary(type: Attribute, subscripts: Iterable[SSAValue | Form]) -> Element:
        forms = tuple(each if isinstance(each, Form) else Form.leaf(each) for each in subscripts)
        return Element(Array(type, (None,) * len(forms)), forms)

    @property
    def type(self) -> Attribute:
        return self.array.type

    def substitute(self, bindings: Bindings) -> Element:
        return Element(self.array, tuple(form.substitute(bindings) for form in self.subscripts))

    def follows(self, counter: SSAValue) -> bool:
        return any(counter in form.values for form in self.subscripts)

    def stride(self, counter: SSAValue) -> int | None:
        """In elements, as the counter grows by one, if that is a known number."""
        total, size = 0, 1
        for form, extent in reversed(list(zip(self.subscripts, self.array.shape, strict=True))):
            if counter in form.values:
                if size is None or not form.is_linear_in(counter):
                    return None
                total += size * form.coefficient(counter)
            size = None if size is None or extent is None else size * extent
        return total

    def is_apart_from(self, other: Element) -> bool:
        """Whether the subscripts alone show that they are two elements."""
        gaps = ((a - b).constant for a, b in zip(self.subscripts, other.subscripts, strict=True))
        return self.array is not other.array or any(gaps)


@dataclass(frozen=True, eq=False)
class Compute:
    """An op without effects."""

    name: str
    operands: tuple[Node, ...]
    type: Attribute
    properties: Mapping[str, Attribute] = field(default_factory=dict[str, Attribute])


Node = Compute | Element | Form | SSAValue
"""An element is read when its statement runs, a form is an index, and a value comes from outside the loops."""


def type_of(node: Node) -> Attribute:
    return ops.INDEX if isinstance(node, Form) else node.type


def nodes(root: Node) -> list[Node]:
    """Each once, and after its operands."""
    found: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if node not in found:
            for operand in node.operands if isinstance(node, Compute) else ():
                visit(operand)
            found[node] = None

    visit(root)
    return list(found)


def rewritten(root: Node, changes: Mapping[Node, Node], bindings: Bindings | None = None) -> Node:
    """With some nodes replaced by others, and the bindings put into the rest."""
    new = dict(changes)
    for node in nodes(root):
        if node in new:
            continue
        if isinstance(node, Compute):
            new[node] = replace(node, operands=tuple(new[operand] for operand in node.operands))
        else:
            new[node] = node.substitute(bindings) if bindings and isinstance(node, Element | Form) else node
    return new[root]


def followers(root: Node, counter: SSAValue) -> set[Node]:
    """The nodes whose values change with the counter."""
    found: set[Node] = set()
    for node in nodes(root):
        match node:
            case Compute() if not found.isdisjoint(node.operands):
                found.add(node)
            case Element() if node.follows(counter):
                found.add(node)
            case Form() if counter in node.values:
                found.add(node)
            case _:
                pass
    return found


@dataclass(frozen=True, eq=False)
class Statement:
    """`target = value`, wherever all the constraints are zero or above.

    The counters are those of the loops that it was written in, and `position` is its place in the text. As new loops
    open around it, its counters are `bound` to theirs. `origin` is the statement of which it is then a part.
    """

    counters: tuple[SSAValue, ...]
    constraints: tuple[Form, ...]
    target: Element
    value: Node
    position: float
    source: Operation
    bound: Bindings = field(default_factory=dict[SSAValue, Form])
    origin: Statement | None = None

    @property
    def free(self) -> list[SSAValue]:
        return [counter for counter in self.counters if counter not in self.bound]

    @cached_property
    def reads(self) -> list[Element]:
        return [node for node in nodes(self.value) if isinstance(node, Element)]

    @property
    def elements(self) -> list[Element]:
        return list(dict.fromkeys([self.target, *self.reads]))

    @property
    def arrays(self) -> list[Array]:
        return list(dict.fromkeys(element.array for element in self.elements))

    @cached_property
    def operations(self) -> list[Compute]:
        return [node for node in nodes(self.value) if isinstance(node, Compute)]

    @property
    def widest_bytes(self) -> int:
        return max(max(bits_of(node.type) for node in (*self.elements, *self.operations)) // 8, 1)

    @cached_property
    def conditions(self) -> list[Form]:
        """The constraints, in terms of the free counters and of the loops that are open."""
        return list(dict.fromkeys(form.substitute(self.bound) for form in self.constraints))

    def where(self, *constraints: Form) -> Statement:
        return replace(self, constraints=(*self.constraints, *constraints), origin=self.origin or self)

    def within(self, form: Form, start: Form, size: Form | int) -> Statement:
        return self.where(*between(form, start, size))

    def at(self, counter: SSAValue, value: Form) -> Statement:
        part = self.within(self.bound[counter], value, 1) if counter in self.bound else self
        return replace(part, bound={**self.bound, counter: value}, origin=self.origin or self)

    def fixed_range(self, counter: SSAValue) -> range | None:
        """Some numbers outside which the counter never is, if its bounds give any."""
        own = [form for form in self.conditions if list(form.terms) == [counter]]
        starts = [-form.offset for form in own if form.terms[counter] == 1]
        stops = [form.offset + 1 for form in own if form.terms[counter] == -1]
        is_countable = starts and stops and min(stops) - max(starts) <= sys.maxsize
        return range(max(starts), min(stops)) if is_countable else None


def between(form: Form, start: Form, size: Form | int) -> tuple[Form, Form]:
    """The constraints that keep a form among `size` numbers from `start` on."""
    return form - start, start + size - 1 - form


def negated(constraint: Form) -> Form:
    return -constraint - 1


def outside(constraints: Sequence[Form]) -> Iterator[list[Form]]:
    """What a polyhedron leaves out, as polyhedra that do not meet."""
    for count, constraint in enumerate(constraints):
        yield [*constraints[:count], negated(constraint)]


def shared_depth(first: Sequence[SSAValue], second: Sequence[SSAValue]) -> int:
    return sum(a is b for a, b in zip(first, second, strict=False))
