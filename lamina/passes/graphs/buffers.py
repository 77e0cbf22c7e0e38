"""Which nodes of an explicit graph use a buffer that the graph allocates."""

from xdsl.ir import Operation, SSAValue, Use

from lamina.analysis.affine.buffers import ALLOCATIONS
from lamina.dialects.hpvm import NodeOp


def port_uses(buffer: SSAValue) -> list[tuple[NodeOp, int]] | None:
    """The ports that take it, if it is an allocation that nothing else uses, and that no node passes on."""
    if not isinstance(buffer.owner, Operation) or buffer.owner.name not in ALLOCATIONS:
        return None
    uses = [use for use in buffer.uses if use.operation.name != "memref.dealloc"]
    found = [(use.operation, use.index) for use in uses if isinstance(use.operation, NodeOp) and not _may_return(use)]
    return found if len(found) == len(uses) else None


def _may_return(use: Use) -> bool:
    return any(result.type.name == "memref" and result.first_use for result in use.operation.results)


def erase_allocation(buffer: SSAValue) -> None:
    """One that is only freed."""
    assert isinstance(buffer.owner, Operation)
    for op in (*(use.operation for use in buffer.uses), buffer.owner):
        op.detach()
        op.erase()
