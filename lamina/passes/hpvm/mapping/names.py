"""A program's nodes by name, at any level that has them: calls, runs of stages, layers and `hpvm.node`s."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from lamina.dialects import facts
from lamina.dialects.hpvm import NodeOp, nodes_in
from lamina.dialects.image import ArrayType
from lamina.dialects.symbols import functions_of
from lamina.dialects.tensor import layers
from lamina.dialects.tensor.building import is_network
from lamina.dialects.tensor.ops import LayerOp
from lamina.errors import Error
from lamina.passes.hpvm import from_image
from lamina.runtime.graphs.mappings import lane_for

MAX_NODES = 100_000


@dataclass(eq=False)
class Node:
    """`ops` are those that say where it runs, and `written` is what they say. `inner` holds its children."""

    label: str
    ops: list[Operation]
    written: str | None
    inner: Operation | None = None
    name: str = ""
    lane: str | None = None  # None: the target
    children: list["Node"] = field(default_factory=list["Node"])

    def descendants(self) -> Iterator["Node"]:
        for child in self.children:
            yield child
            yield from child.descendants()

    @property
    def is_layer(self) -> bool:
        return bool(self.ops) and isinstance(self.ops[0], LayerOp)


def entry_of(module: ModuleOp) -> FuncOp | None:
    """Without a signature, it is the last public function."""
    functions = functions_of(module)
    if facts.SIGNATURE in module.attributes:
        return functions.get(facts.signature(module).name)
    return [None, *(functions[name] for name in from_image.entries_of(module, functions))][-1]


def tree(module: ModuleOp, mapping: Mapping[str, str]) -> Node:
    """The entry point as the parent of its nodes, each with its name and its lane."""
    functions, root, count = functions_of(module), Node("", [], None, entry_of(module)), 0
    pending = [(root, list[str]())]
    while pending:
        parent, path = pending.pop()
        parent.children = children_of(parent.inner, functions, parent is root) if parent.inner else []
        for child in parent.children:
            child.name = f"{parent.name}.{child.label}" if path else child.label
            child.lane = lane_for([*path, child.name], mapping) or child.written or parent.lane
            pending.append((child, [*path, child.name]))
        if (count := count + len(parent.children)) > MAX_NODES or len(path) > 2 * from_image.MAX_DEPTH:
            raise Error(f"a program that is mapped has at most {MAX_NODES:,} nodes, {from_image.MAX_DEPTH} deep")
    return root


def children_of(holder: Operation, functions: Mapping[str, FuncOp], is_entry: bool) -> list[Node]:
    if isinstance(holder, FuncOp) and is_network(holder) and any(isinstance(op, LayerOp) for op in holder.body.ops):
        return _layers(holder, functions)
    if nodes := [*nodes_in(holder)]:
        return [Node(op.label.data, [op], op.device and op.device.data, op) for op in nodes]
    if not isinstance(holder, FuncOp) or not any(isinstance(t, ArrayType) for t in holder.function_type.outputs):
        return []
    calls = from_image.call_names(holder)
    found = [Node(label, [op], facts.get(op, facts.DEVICE), functions[from_image.callee_of(op)]) for op, label in calls]
    for run, label in from_image.leaf_runs(holder, is_entry):
        found.append(Node(label, [op for op in run if op.regions] or run, from_image.device_of(run)))
    order = {op: place for place, op in enumerate(holder.walk())}
    return sorted(found, key=lambda node: order[node.ops[0]])


def _layers(network: FuncOp, functions: Mapping[str, FuncOp]) -> list[Node]:
    found, lanes = dict[str, Node](), facts.get(network, facts.DEVICES, {})
    for op in (op for op in network.body.ops if isinstance(op, LayerOp) and op.operands):
        node = found.setdefault(op.label, Node(op.label, [], lanes.get(op.label)))
        node.ops.append(op)
        if isinstance(op.layer, layers.Pipeline):
            node.inner = functions[op.layer.callee]
    return [*found.values()]


def units(root: Node) -> list[list[str]]:
    """The leaves in order. Those in one loop or grid are together: a cut there is dear, or cannot be made."""
    found: dict[object, list[str]] = {}

    def visit(node: Node, loop: object) -> None:
        if node.ops and not loop:
            loop = _outermost_loop(node.ops[0]) or (node.ops[0] if _is_indivisible(node.ops[0]) else None)
        for child in node.children:
            visit(child, loop)
        if node.ops and not node.children:
            found.setdefault(loop or node, []).append(node.name)

    visit(root, None)
    return [*found.values()]


def _is_indivisible(op: Operation) -> bool:
    if not isinstance(op, NodeOp) or op.pipeline:
        return False
    return bool(op.grid) or any(child.parent is not op.body.block for child in nodes_in(op))


def _outermost_loop(op: Operation) -> Operation | None:
    loop = None
    while (around := (loop or op).parent_op()) and not isinstance(around, FuncOp | NodeOp):
        loop = around
    return loop
