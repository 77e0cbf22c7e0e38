"""What differs between the instances of a leaf."""

from xdsl.ir import Operation, SSAValue

from lamina.dialects.divergence import divergent_values
from lamina.dialects.hpvm.instances import AtomicOp, IdOp
from lamina.dialects.hpvm.nodes import NodeOp


def gives_own_value(op: Operation) -> bool:
    """Whether each instance that runs it gets another result, even from the same operands."""
    return op.name in ("memref.alloc", "memref.alloca", "memref.atomic_rmw", "func.call", AtomicOp.name)


def own_values(leaf: NodeOp) -> set[SSAValue]:
    if not leaf.grid:
        return set()
    ports = zip(leaf.ports, leaf.body.block.args, strict=True)
    seeds = [value for port, value in ports if port.is_each and not port.access]
    return divergent_values(
        seeds, leaf.body.block, lambda op: op.node is leaf if isinstance(op, IdOp) else gives_own_value(op)
    )
