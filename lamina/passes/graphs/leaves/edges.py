"""Gives the values on one-to-one edges a place in memory."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from lamina.dialects.hpvm import AXES, IdOp, NodeOp, Port
from lamina.passes import ops
from lamina.passes.graphs.leaves.grids import allocate, counts_of
from lamina.passes.ops import is_buffer
from lamina.passes.plain.code import Code, replace, retyped


def store_instance_values(root: Operation) -> None:
    """Each scalar that a replicated node gives becomes a buffer with an element for each instance."""
    for node in [op for op in root.walk(region_first=True) if isinstance(op, NodeOp) and op.grid]:
        if not all(map(is_buffer, node.results)):
            _store_results(node)


def _place(code: Code, node: NodeOp) -> Sequence[SSAValue]:
    return code.add(IdOp(AXES[: len(node.grid)])).results[::-1]


def _store_results(node: NodeOp) -> None:
    outside, inside, body = Code(node), Code(node.output), node.body.block
    inputs, ports, passed = [*node.inputs], node.ports, list[SSAValue]()
    for result, value in zip(node.results, node.output.values, strict=True):
        if not is_buffer(result):
            inputs.append(buffer := allocate(outside, result.type, counts_of(outside, node.grid)[::-1]))
            ports.append(Port("out"))
            port = body.insert_arg(buffer.type, len(body.args))
            buffer.name_hint = port.name_hint = result.name_hint
            inside.add(ops.create("memref.store", [value, port, *_place(inside, node)]))
            _load_in_users(result, buffer)
        else:
            passed.append(value)
    node.output.operands = passed
    device = node.device and node.device.data
    made = NodeOp(node.label.data, inputs, node.body.detach_block(0), None, device, ports, node.grid)
    kept = iter(outside.add(made).results)
    replace(node, [next(kept) if is_buffer(result) else result for result in node.results])


def _load_in_users(result: SSAValue, buffer: SSAValue) -> None:
    """A user that is no replicated node takes the only element."""
    for use in list(result.uses):
        user, position = use.operation, use.index
        if isinstance(user, NodeOp) and position < len(user.inputs) and user.ports[position].is_each:
            body, ports = user.body.block, user.ports
            users = list(body.args[position].uses)
            user.operands[position], port = buffer, retyped(body.args[position], buffer.type)
            user.mark([*ports[:position], ports[position]._replace(access="in", is_each=False), *ports[position + 1 :]])
            assert body.first_op
            code = Code(body.first_op)
            own = code.make("memref.load", [port, *_place(code, user)], result.type)
            for each in users:
                each.operation.operands[each.index] = own
        else:
            code = Code(user)
            user.operands[position] = code.make("memref.load", [buffer, code.index(0)], result.type)
