"""Lays out a graph in layers, with its edges running down."""

import graphlib
import itertools
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

_LAYER_HEIGHT, _GAP, _SWEEPS = 62, 14, 4


@dataclass(eq=False)
class Node:
    """A box; or, with no width, a place where an edge crosses a layer. `x` and `y` are its centre."""

    width: float
    layer: int
    x: float = 0
    above: list["Node"] = field(default_factory=list["Node"])
    below: list["Node"] = field(default_factory=list["Node"])

    @property
    def y(self) -> float:
        return (self.layer + 0.5) * _LAYER_HEIGHT


@dataclass
class Drawing:
    nodes: dict[str, Node]
    edges: dict[tuple[str, str], list[Node]]  # from a source to its reader
    width: float
    height: float


def lay_out(sources: Mapping[str, Sequence[str]], widths: Mapping[str, float]) -> Drawing:
    layer_of: dict[str, int] = {}
    order = list(graphlib.TopologicalSorter(sources).static_order())
    for name in order:
        layer_of[name] = max((layer_of[source] + 1 for source in sources[name]), default=0)
    for name in reversed(order):  # each goes as near to its readers as it can
        layer_of[name] = min((layer_of[r] - 1 for r in order if name in sources[r]), default=layer_of[name])

    nodes = {name: Node(widths[name], layer_of[name]) for name in sources}
    crossings: dict[tuple[str, int], Node] = {}  # the long edges from one source run together
    edges: dict[tuple[str, str], list[Node]] = {}
    for name, source in [(reader, read) for reader in sources for read in sources[reader]]:
        between = range(layer_of[source] + 1, layer_of[name])
        path = [nodes[source], *(crossings.setdefault((source, k), Node(0, k)) for k in between), nodes[name]]
        edges[source, name] = path
        for upper, lower in itertools.pairwise(path):
            upper.below.append(lower)
            lower.above.append(upper)

    everything, layers = [*nodes.values(), *crossings.values()], defaultdict[int, list[Node]](list)
    for node in everything:
        layers[node.layer].append(node)
    for _ in range(_SWEEPS):
        for number in sorted(layers, reverse=True):
            _place(layers[number], [node.below for node in layers[number]])
        for number in sorted(layers):
            _place(layers[number], [node.above for node in layers[number]])
    left = min(node.x - node.width / 2 for node in everything) - _GAP
    for node in everything:
        node.x -= left
    return Drawing(nodes, edges, max(n.x + n.width / 2 for n in everything) + _GAP, len(layers) * _LAYER_HEIGHT)


def _place(layer: Sequence[Node], neighbours: Sequence[Sequence[Node]]) -> None:
    """Puts each node near the middle of its neighbours, as far as the others leave room."""
    wanted = {node: statistics.fmean(n.x for n in near or [node]) for node, near in zip(layer, neighbours, strict=True)}
    edge = -float("inf")
    for node in sorted(layer, key=wanted.__getitem__):
        node.x = max(wanted[node], edge + node.width / 2)
        edge = node.x + node.width / 2 + _GAP
    shift = statistics.fmean(wanted[node] - node.x for node in layer)
    for node in layer:
        node.x += shift
