"""Keeps the names of siblings apart."""

from collections.abc import Iterable

from xdsl.dialects.builtin import StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from lamina.analysis.affine.nests import ancestors
from lamina.dialects.hpvm import NodeOp, QueryOp, nodes_in
from lamina.dialects.labels import distinct


def rename(node: NodeOp, label: str) -> None:
    """What asks about it by name then asks by the new one."""
    queries = [op for op in node.walk() if isinstance(op, QueryOp) and op.of == node.label and op.node is node]
    node.label = StringAttr(label)
    for query in queries:
        query.of = node.label


def name_newcomers(newcomers: Iterable[NodeOp], place: Operation, prefix: str = "") -> None:
    """For nodes that are about to take the place of an op."""
    parent = next(holder for holder, _ in ancestors(place) if isinstance(holder, NodeOp | FuncOp))
    taken = {node.label.data for node in nodes_in(parent)}
    for node in newcomers:
        rename(node, distinct(prefix + node.label.data, taken))
        taken.add(node.label.data)
