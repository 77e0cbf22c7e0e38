"""The rules of explicit graphs that involve more than one op."""

from collections.abc import Sequence

from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Block, Operation, SSAValue, Use

from lamina.dialects import aliases, facts
from lamina.dialects.checks import expect, fail
from lamina.dialects.divergence import controls
from lamina.dialects.hpvm import AllocOp, BarrierOp, NodeOp, Port, RepeatOp, across_port, nodes_in
from lamina.dialects.hpvm.leaves import own_values
from lamina.dialects.image import ArrayType
from lamina.dialects.symbols import functions_of
from lamina.dialects.verify.invalid import blaming

_AROUND_BARRIERS = ("scf.for", "scf.if", "scf.while", "affine.for", "affine.if")


def is_explicit(module: ModuleOp) -> bool:
    """Whether any nodes in it are those of a plain function, and not of a pipeline."""
    if facts.LEVEL in module.attributes:
        return bool(facts.get(module, facts.PLAIN))
    return not any(
        op.dialect_name() in ("image", "tensor")
        or isinstance(op, RepeatOp)
        or (isinstance(op, NodeOp) and any(isinstance(type, ArrayType) for type in op.operand_types))
        for op in module.walk()
    )


def check_graphs(module: ModuleOp) -> None:
    functions = functions_of(module)
    for node in nodes_in(module):
        with blaming(node):
            expect(node.parent is not module.body.block, "to be in a function", "none around it")
    for function in functions.values():
        _check_children(function, functions, set())


def _name(value: SSAValue) -> str:
    return f"`%{value.name_hint}`" if value.name_hint else "a value"


def _check_children(parent: Operation, functions: aliases.Functions, streamed: set[SSAValue]) -> None:
    """`streamed` gathers what changes from frame to frame."""
    labels = set[str]()
    for node in nodes_in(parent):
        bound = list(zip(node.ports, node.inputs, node.body.block.args, strict=True))
        with blaming(node):
            expect(node.label.data not in labels, "a name that no sibling has", node.label)
            labels.add(node.label.data)
            for port, value, _ in bound:
                _check_edge(node, port, value)
                is_fixed = value not in streamed or port.is_stream or not port.reads
                expect(is_fixed, f"a `stream` edge for {_name(value)}, which changes with each frame", "a plain one")
        if any(port.is_stream for port in node.ports):
            streamed.update(node.results, (value for port, value, _ in bound if port.writes))
        for port, _, argument in bound:
            _check_access(node, port, argument, functions)
        _check_outputs(node)
        _check_children(node, functions, {argument for port, _, argument in bound if port.is_stream})
        if node.is_leaf:
            _check_leaf(node)
        else:
            _check_wiring(node.body.block)


def _spelled(node: NodeOp) -> str:
    sizes = (str(size) if isinstance(size, int) else f"%{size.name_hint or '?'}" for size in node.grid)
    return f"[{', '.join(sizes)}]" if node.grid else "no grid"


def _check_edge(node: NodeOp, port: Port, value: SSAValue) -> None:
    if not port.is_each:
        return
    if not isinstance(source := value.owner, NodeOp) or source.parent is not node.parent:
        fail(f"{_name(value)} to be a sibling's result, since its edge is one-to-one", "another value")
    expect(bool(source.grid), "a replicated node at the start of a one-to-one edge", f"{source.label}, with no grid")
    expect(source.grid == node.grid, f"the grid of {source.label}, {_spelled(source)}", _spelled(node))


def _check_access(node: NodeOp, port: Port, buffer: SSAValue, functions: aliases.Functions) -> None:
    for use in aliases.uses_of(buffer, functions, short_of=node.output) if port.access in ("in", "out") else ():
        if (aliases.is_write if port.access == "in" else aliases.is_read)(use):
            verb = "writes" if port.access == "in" else "reads"
            with blaming(use.operation):
                fail(f"{_name(buffer)}, which it {verb}, to be `inout` in {node.label}", f"`{port.access}`")


def _is_one_to_one(use: Use) -> bool:
    return isinstance(sink := use.operation, NodeOp) and use.index < len(sink.inputs) and sink.ports[use.index].is_each


def _check_outputs(node: NodeOp) -> None:
    """Each instance has its own value of a scalar, and all must have the same buffer."""
    for result, value in zip(node.results, node.output.values, strict=True) if node.grid else ():
        if isinstance(result.type, MemRefType):
            while value not in node.body.block.args and (passed := across_port(value)):
                value = passed
            is_shared = isinstance(value.owner, AllocOp) and value.owner.parent is node.body.block
            with blaming(node.output):
                holds = is_shared or value in node.body.block.args
                expect(holds, "a buffer that all instances share: a port, or an `hpvm.alloc`", _name(value))
            continue
        for use in result.uses:
            with blaming(use.operation):
                edge = f"an `each` edge for {_name(result)}, of which every instance of {node.label} has its own"
                expect(_is_one_to_one(use), edge, "another use")


def _check_wiring(block: Block) -> None:
    for op in (op for op in block.ops if not isinstance(op, NodeOp)):
        with blaming(op):
            computes = isinstance(op, AllocOp | BarrierOp) or op.name in aliases.WRITTEN
            expect(not computes, "to be in a leaf", "nodes beside it")
        for inner in (inner for region in op.regions for inner in region.blocks):
            _check_wiring(inner)


def _check_leaf(leaf: NodeOp) -> None:
    own = own_values(leaf)
    for op in leaf.body.walk():
        with blaming(op):
            if isinstance(op, AllocOp):
                _expect_common(op.operands, own, "sizes that are the same for all instances")
            if not isinstance(op, BarrierOp):
                continue
            while (parent := op.parent_op()) and (op := parent) is not leaf:
                expect(op.name in _AROUND_BARRIERS, "only `for`, `while` and `if` around it", op.name)
                _expect_common(controls(op), own, f"all instances to reach it, so no `{op.name}` that parts them")


def _expect_common(values: Sequence[SSAValue], own: set[SSAValue], expected: str) -> None:
    for value in values:
        expect(value not in own, expected, f"{_name(value)}, which differs between them")
