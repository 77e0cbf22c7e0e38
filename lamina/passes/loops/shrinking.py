"""Shrinks a local buffer to the part of it that holds live values at once."""

from math import prod
from typing import cast

from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr, MemRefType, NoneAttr, i64
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from lamina.analysis.affine.buffers import allocation
from lamina.analysis.affine.footprints import element_bytes
from lamina.analysis.affine.forms import forms_of, map_of
from lamina.analysis.affine.lifetimes import windows
from lamina.dialects import facts
from lamina.dialects.upstream.affine import LoadOp, StoreOp
from lamina.dialects.upstream.defining import SEGMENT_SIZES, segment_sizes


def shrink(memref: SSAValue, fast_space: int, fast_bytes: int) -> None:
    """Folds each axis that can be at least halved, if the memref is an allocation that is only loaded and stored.

    Rounds that had elements to themselves then share them. A result of at most `fast_bytes` goes in `fast_space`.
    """
    old, type = allocation(memref), cast(MemRefType, memref.type)
    if old is None or old is not memref.owner or not (block := old.parent) or not isinstance(type.layout, NoneAttr):
        return
    users = [use.operation for use in memref.uses if use.operation.name != "memref.dealloc"]
    subscripted = [op for op in users if isinstance(op, LoadOp) or (isinstance(op, StoreOp) and op.value is not memref)]
    holders = {block.find_ancestor_op_in_block(op) for op in users}
    if len(subscripted) < len(users) or None in holders:
        return
    roots = [op for op in block.ops if op in holders]
    is_threaded = any(facts.PARALLEL in op.attributes for root in roots for op in root.walk())
    if is_threaded or (found := windows(roots, memref)) is None:
        return
    axes = list(zip(found, type.get_shape(), strict=True))
    moduli = [n if n and (extent == DYNAMIC_INDEX or 2 * n <= extent) else None for n, extent in axes]
    if not any(moduli):
        return
    for op in subscripted:
        forms = forms_of(op.map, op.indices)
        op.map, indices = map_of(form % n if n else form for form, n in zip(forms, moduli, strict=True))
        op.operands = [*op.operands[: op.STORES + 1], *indices]
    shape = [n or extent for n, extent in zip(moduli, type.get_shape(), strict=True)]
    is_small = DYNAMIC_INDEX not in shape and prod(shape) * element_bytes(memref) <= fast_bytes
    space = IntegerAttr(fast_space, i64) if is_small and fast_space else type.memory_space
    _reallocate(old, MemRefType(type.element_type, shape, memory_space=space))


def _reallocate(old: Operation, type: MemRefType) -> None:
    axes = zip(cast(MemRefType, old.result_types[0]).get_shape(), type.get_shape(), strict=True)
    were_dynamic = [after for before, after in axes if before == DYNAMIC_INDEX]
    sizes = [size for size, extent in zip(old.operands, were_dynamic, strict=True) if extent == DYNAMIC_INDEX]
    properties = old.properties | {SEGMENT_SIZES: segment_sizes(len(sizes), 0)}
    new = old.create(operands=sizes, result_types=[type], properties=properties, attributes=old.attributes)
    new.location = old.location
    Rewriter.replace_op(old, new)
