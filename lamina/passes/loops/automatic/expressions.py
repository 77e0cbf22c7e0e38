"""Rewrites the value of one statement."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple, cast

from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType

from lamina.dialects.upstream import INTEGER_PREDICATES
from lamina.passes.loops.automatic.statements import Compute, Node, nodes, type_of

_SIGNS = {"arith.addf": 1, "arith.addi": 1, "arith.subf": -1, "arith.subi": -1}

# What `select(compare(a, b), a, b)` is, and `select(compare(a, b), b, a)`.
_EXTREMES = {
    f"{sign}{order}{edge}": (f"arith.{first}{sign}i", f"arith.{second}{sign}i")
    for sign in "su"
    for edge in "te"
    for order, first, second in (("l", "min", "max"), ("g", "max", "min"))
}


class Sum(NamedTuple):
    """`total + sign * term`."""

    total: Node
    sign: int
    term: Node

    @property
    def node(self) -> Compute:
        kind = "i" if isinstance(type_of(self.total), IntegerType | IndexType) else "f"
        return Compute(f"arith.{'add' if self.sign > 0 else 'sub'}{kind}", (self.total, self.term), type_of(self.total))


def as_sum(node: Node, total: Node) -> Sum | None:
    """If the node adds to the total, or takes from it, something that does not depend on it."""
    if not isinstance(node, Compute) or node.name not in _SIGNS:
        return None
    sign, (a, b) = _SIGNS[node.name], node.operands
    term = b if a == total else a if b == total and sign > 0 else total
    return None if total in nodes(term) else Sum(total, sign, term)


def simplified(root: Node) -> Node:
    """With one node for equal ones, and the minima and maxima that are written as selections made plain."""
    new: dict[Node, Node] = {}
    first_of: dict[object, Compute] = {}
    for node in nodes(root):
        if isinstance(node, Compute):
            own = _as_extreme(replace(node, operands=tuple(new.get(operand, operand) for operand in node.operands)))
            new[node] = first_of.setdefault((own.name, own.operands, own.type, *own.properties.items()), own)
    return new.get(root, root)


def _as_extreme(node: Compute) -> Compute:
    test = node.operands[0] if node.name == "arith.select" else None
    if not isinstance(test, Compute) or test.name != "arith.cmpi":
        return node
    predicate = INTEGER_PREDICATES[cast(IntegerAttr, test.properties["predicate"]).value.data]
    for name, order in zip(_EXTREMES.get(predicate, ()), (test.operands, test.operands[::-1]), strict=False):
        if node.operands[1:] == order:
            return Compute(name, order, node.type)
    return node


def added_last(root: Node, late: Collection[Node]) -> Node:
    """With each sum of floats reordered, so that the terms that wait for a `late` value come at its end."""
    operations = [node for node in nodes(root) if isinstance(node, Compute)]
    uses, waiting = Counter(operand for node in operations for operand in node.operands), set(late)

    def terms(node: Node) -> Iterator[Node]:
        if isinstance(node, Compute) and node.name == "arith.addf" and uses[node] <= 1:
            for operand in node.operands:
                yield from terms(operand)
        else:
            yield node

    new: dict[Node, Node] = {}
    for node in operations:
        if waiting.isdisjoint(node.operands):
            new[node] = node
            continue
        waiting.add(node)
        if node.name == "arith.addf":
            parts = sorted((term for operand in node.operands for term in terms(operand)), key=waiting.__contains__)
            total, *others = (new.get(part, part) for part in parts)
            for term in others:
                total = Sum(total, 1, term).node
            new[node] = total
        else:
            new[node] = replace(node, operands=tuple(new.get(operand, operand) for operand in node.operands))
    return new.get(root, root)
