"""Writes a mapping into the module."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from lamina.dialects import facts, labels
from lamina.dialects.directives import directives_of
from lamina.dialects.hpvm import NodeOp
from lamina.dialects.image import kernels_in
from lamina.dialects.symbols import functions_of
from lamina.dialects.tensor.ops import LayerOp
from lamina.errors import Error, diagnostic
from lamina.passes.hpvm.mapping import names
from lamina.passes.hpvm.mapping.names import Node
from lamina.runtime.graphs.mappings import check_nodes


@dataclass(frozen=True)
class MapPass(ModulePass):
    """Puts nodes on devices. A node that is not named runs where its parent does, and one at the top on the target.

    An `hpvm.node` gets `on "DEVICE"`. Before there are any, a call or a stage gets `lamina.device`, and a network a
    table of its layers; a function that is called from several places is first copied for each that differs inside.
    """

    name = "hpvm-map"
    LEVELS = (*facts.UNSCHEDULED, "affine")
    nodes: tuple[str, ...] = ()
    """Each is `NODE=DEVICE`. A node inside another is `outer.inner`, and `*` stands for any text."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if malformed := [entry for entry in self.nodes if "=" not in entry]:
            raise Error(f"`{self.name}` expected NODE=DEVICE, found `{malformed[0]}`")
        assign(op, dict(entry.split("=", 1) for entry in self.nodes))


def checked_tree(module: ModuleOp, mapping: Mapping[str, str]) -> Node:
    entry = names.entry_of(module)
    program = entry.sym_name.data if entry else facts.get(module, facts.SIGNATURE, {}).get("name", "the module")
    if mapping and kernels_in(module):
        cause = f"`{program}` cannot be mapped any more, since its kernels have been made for their devices"
        raise Error(diagnostic(cause, help="map the model itself, or what `--emit tensor` prints"))
    if not (root := names.tree(module, mapping)).children:
        root.children = [Node(program, [], None, name=program)]
        root.children[0].lane = names.lane_for([program], mapping)
    check_nodes(mapping, [node.name for node in root.descendants()], program)
    return root


def assign(module: ModuleOp, mapping: Mapping[str, str], target: str | None = None) -> None:
    """With a `target`, that is written for the layers that have no lane, whose kernels will suit nothing else."""
    root, functions = checked_tree(module, mapping), functions_of(module)
    visits = Counter(node.inner for node in root.descendants())
    copied: list[Operation] = []

    def write(parent: Node, holder: Operation) -> None:
        """`holder` is the parent's own function or node, or a copy of it."""
        own = names.children_of(holder, functions, parent is root)
        if any(child.is_layer for child in own):
            lanes = {child.label: lane for child in parent.children if (lane := child.lane or target)}
            facts.put(holder, facts.DEVICES, lanes)
        for child, here in zip(parent.children, own, strict=False):
            if child.lane and not child.is_layer and (child.lane != parent.lane or child.written):
                for op in here.ops:
                    _put_on(op, child.lane)
            if here.inner and any(
                each.is_layer or each.written or each.lane != child.lane for each in child.descendants()
            ):
                if isinstance(inner := here.inner, FuncOp) and visits[child.inner] > 1:
                    copied.append(inner)
                    inner = _copy_for(here.ops, inner, functions)
                write(child, inner)

    if root.inner:
        write(root, root.inner)
    called = {node.inner for node in names.tree(module, {}).descendants()} if copied else set[Operation]()
    for function in dict.fromkeys(each for each in copied if each not in called):
        Rewriter.erase_op(function)


def _put_on(op: Operation, lane: str) -> None:
    if isinstance(op, NodeOp):
        op.device = StringAttr(lane)
    else:
        facts.put(op, facts.DEVICE, lane)


def _copy_for(calls: list[Operation], function: FuncOp, functions: dict[str, FuncOp]) -> FuncOp:
    name = labels.distinct(function.sym_name.data, functions)
    copy = functions[name] = function.clone()
    copy.sym_name = StringAttr(name)
    Rewriter.insert_op(copy, InsertPoint.after(function))
    for call in calls:
        if not isinstance(call, LayerOp):
            call.attributes.setdefault(facts.NODE, function.sym_name)
            call.properties["callee"] = SymbolRefAttr(name)
        elif "callee" in call.attributes:
            facts.put(call, "callee", name)
            vars(call).pop("layer", None)
    return copy


def written_lanes(module: ModuleOp) -> set[str]:
    """Those that its text names."""
    lanes: set[str] = set()
    for op in (op for function in functions_of(module).values() for op in function.walk()):
        if isinstance(op, NodeOp) and op.device:
            lanes.add(op.device.data)
        if op.attributes:
            lanes.update(facts.get(op, facts.DEVICES, {}).values(), filter(None, [facts.get(op, facts.DEVICE)]))
    return lanes


def has_schedule(module: ModuleOp) -> bool:
    holders = [module, *(op for f in functions_of(module).values() for op in f.walk() if isinstance(op, NodeOp))]
    return any(each.stage for op in holders for name in facts.SCHEDULES.values() for each in directives_of(op, name))
