"""Where a memref can go in a plain module, and what may then read or write it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Operation, SSAValue, Use
from xdsl.traits import IsTerminator

from lamina.dialects.hpvm import NodeOp, OutputOp
from lamina.dialects.regions import values_of
from lamina.dialects.upstream import OPS

Functions = Mapping[str, func.FuncOp]

# The position of the memref that each op writes.
WRITTEN = {
    **dict.fromkeys(("memref.store", "affine.store", "vector.store", "affine.vector_store"), 1),
    **dict.fromkeys(("memref.copy", "memref.atomic_rmw", "hpvm.atomic", "vector.transfer_write"), 1),
    **dict.fromkeys(("vector.maskedstore", "vector.scatter", "vector.compressstore", "memref.generic_atomic_rmw"), 0),
}


def _element(value: SSAValue) -> Attribute | None:
    return cast(MemRefType, type).element_type if isinstance(type := value.type, MemRefType) else None


def aliases(memref: SSAValue, functions: Functions, short_of: Operation | None = None) -> list[SSAValue]:
    """The memref, and every value that may be it or a view of it without passing through the op `short_of`."""
    found, seen = [memref], {memref}
    for value in found:
        for use in (use for use in value.uses if use.operation is not short_of):
            for other in _successors(use.operation, use.index, functions):
                if other not in seen and _element(other) == _element(memref):
                    seen.add(other)
                    found.append(other)
    return found


def _successors(op: Operation, position: int, functions: Functions) -> Sequence[SSAValue]:
    """The values that an operand may become."""
    parent = op.parent_op()
    if isinstance(op, func.CallOp):
        callee = functions.get(op.callee.string_value())
        return [*(callee.args[position : position + 1] if callee and not callee.is_declaration else ()), *op.results]
    if isinstance(op, NodeOp):
        return [op.body.block.args[position]]
    if isinstance(op, OutputOp) and parent:
        return [parent.results[position]]
    if op.successors:
        return [argument for block in op.successors for argument in block.args]
    if op.name in ("affine.yield", "scf.yield") and parent and parent.name != "scf.while":
        return [parent.results[position], *_carried(parent, position)]
    if op.name in ("affine.for", "scf.for"):
        position -= len(op.operands) - len(op.results)
        return [op.results[position], *_carried(op, position)]
    if op.has_trait(IsTerminator) and parent:
        return [] if isinstance(parent, func.FuncOp) else values_of(parent)
    return values_of(op)


def _carried(op: Operation, position: int) -> list[SSAValue]:
    return [op.regions[0].block.args[position + 1]] if op.name.endswith(".for") else []


def uses_of(memref: SSAValue, functions: Functions, short_of: Operation | None = None) -> Iterator[Use]:
    return (use for alias in aliases(memref, functions, short_of) for use in alias.uses)


def is_write(use: Use) -> bool:
    """Any use by a plugin's op may be."""
    if isinstance(op := use.operation, NodeOp):
        return op.ports[use.index].writes
    return WRITTEN.get(op.name) == use.index or (op.name not in OPS and not isinstance(op, OutputOp))


def is_read(use: Use) -> bool:
    if isinstance(op := use.operation, NodeOp):
        return op.ports[use.index].reads
    is_copied = op.name == "memref.copy" and not use.index
    return is_copied or "atomic" in op.name or op.name.endswith(("load", "gather", "read", "realloc"))


def writers(memref: SSAValue, functions: Functions) -> Iterator[Operation]:
    """The ops that may write to it."""
    return (use.operation for use in uses_of(memref, functions) if is_write(use))
