"""Decides when a plain function's buffers are freed, so that no `memref.dealloc` of the user's can free one in use."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from lamina.passes import ops
from lamina.passes.plain import flow
from lamina.passes.plain.code import Code, replace


def place_deallocations(module: ModuleOp, functions: flow.Functions) -> None:
    """A buffer is freed after its last use, or when its function returns if it can leave the block that made it."""
    for op in [op for op in module.walk() if op.name == "memref.dealloc"]:
        replace(op)
    orders: dict[Block, dict[Operation, int]] = {}
    for allocation in [op for op in module.walk() if op.name in ("memref.alloc", "memref.alloca")]:
        block, buffer = allocation.parent, allocation.results[0]
        assert block
        if block not in orders:
            orders[block] = {op: position for position, op in enumerate(block.ops)}
        function = block.parent_op()
        while function and function.name != "func.func":
            function = function.parent_op()
        assert function
        users = (use.operation for alias in flow.aliases(buffer, functions) for use in alias.uses)
        holders = [block.find_ancestor_op_in_block(user) for user in users if function.is_ancestor(user)]
        if None not in holders and block.last_op not in holders:
            last = max(filter(None, (allocation, *holders)), key=orders[block].__getitem__)
            assert last.next_op
            Code(last.next_op).add(ops.create("memref.dealloc", [buffer]))
