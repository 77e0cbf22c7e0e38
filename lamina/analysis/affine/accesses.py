"""The memory that ops read and write, as subscripts where those can be seen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineMapAttr, MemRefType, VectorType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind, AffineDimExpr
from xdsl.traits import MemoryEffectKind, SymbolTable, get_effects
from xdsl.utils.hints import isa

from lamina.analysis.affine.buffers import ALLOCATIONS, CASTS, VIEWS, is_memref
from lamina.analysis.affine.forms import Form, Reader

# The position of the memref among the operands, which its subscripts follow.
_READS: dict[str, int] = dict.fromkeys(
    ("affine.load", "affine.vector_load", "memref.load", "vector.load", "vector.maskedload", "vector.transfer_read"), 0
)
_WRITES = {
    "vector.maskedstore": 0,
    **dict.fromkeys(("affine.store", "affine.vector_store", "memref.store", "memref.atomic_rmw"), 1),
    **dict.fromkeys(("vector.store", "vector.transfer_write"), 1),
}

# Only what is inside these has effects.
_STRUCTURE = ("affine.for", "affine.if", "affine.parallel", "scf.", "func.func", "memref.alloca_scope")
_HINTS = ("memref.prefetch", "affine.prefetch")
_PURE = ("arith.", "math.", "ub.poison", "affine.yield", "memref.dim", "memref.rank", "memref.get_global", *VIEWS)


@dataclass(frozen=True, eq=False)
class Access:
    """One op's use of one memref, or of any memory if that is `None`. Casts and subviews are composed away.

    It touches `widths` elements along each axis from `subscripts`, or any element if those are `None`.
    """

    op: Operation
    memref: SSAValue | None
    writes: bool
    subscripts: tuple[Form, ...] | None = None
    widths: tuple[int, ...] = ()
    pitches: tuple[SSAValue, ...] = ()  # the symbols by which `unflattened` split the last subscript


def accesses(root: Operation) -> list[Access]:
    """Those of the op and of all inside it, in the order of the text."""
    reader = Reader(arithmetic=True)
    return [_through_views(access, reader) for op in root.walk() for access in _own_accesses(op, reader)]


def is_pure(op: Operation) -> bool:
    """Whether its results follow from its operands alone. It may still fault, as a division does."""
    if op.regions or op.name in (*_HINTS, "memref.reshape"):
        return False
    if op.name.startswith("vector.") and op.results and not any(map(is_memref, op.operands)):
        return True
    return op.name.startswith(_PURE) or get_effects(op) == frozenset()


def _own_accesses(op: Operation, reader: Reader) -> Iterator[Access]:
    position = _READS.get(op.name, _WRITES.get(op.name))
    if position is not None:
        if isinstance(op.operands[position].type, MemRefType):
            yield _subscripted(op, op.operands[position], op.operands[position + 1 :], reader)
    elif op.name == "memref.copy":
        yield from (Access(op, op.operands[0], False), Access(op, op.operands[1], True))
    elif op.name == "memref.reshape":
        yield Access(op, op.operands[1], False)
    elif op.name == "memref.dealloc":
        yield Access(op, op.operands[0], True)
    elif not _is_harmless(op) and not (isinstance(op, func.CallOp) and _calls_harmless_code(op)):
        effects, memrefs = get_effects(op), list(filter(is_memref, op.operands))
        writes = effects is None or any(effect.kind is not MemoryEffectKind.READ for effect in effects)
        is_confined = effects is not None and memrefs and op.name.startswith(("memref.", "vector."))
        yield from (Access(op, memref, writes) for memref in (memrefs if is_confined else [None]))


def _is_harmless(op: Operation) -> bool:
    return op.name.startswith((*_STRUCTURE, *_HINTS, *ALLOCATIONS, "func.return")) or is_pure(op)


def _calls_harmless_code(call: func.CallOp) -> bool:
    """Whether the callee, and all that it calls, only computes."""
    pending, seen = [call], set[Operation]()
    while pending:
        call = pending.pop()
        callee = SymbolTable.lookup_symbol(call, call.callee)
        if not isinstance(callee, func.FuncOp) or not callee.body.blocks:
            return False
        for op in () if callee in seen else callee.body.walk():
            if isinstance(op, func.CallOp):
                pending.append(op)
            elif not _is_harmless(op):
                return False
        seen.add(callee)
    return True


def _subscripted(op: Operation, memref: SSAValue, operands: Sequence[SSAValue], reader: Reader) -> Access:
    rank = cast(MemRefType, memref.type).get_num_dims()
    if op.name.startswith("affine."):
        subscripts = reader.results(cast(AffineMapAttr, op.properties["map"]), operands)
    else:
        subscripts = [reader.value(operand) for operand in operands[:rank]]
    vectors = [type for type in (*op.result_types, *op.operand_types) if isa(type, VectorType)]
    shape = vectors[0].get_shape() if vectors and "vector" in op.name else ()
    widths = dict(zip(range(rank - 1, -1, -1), reversed(shape), strict=False))
    if isinstance(order := op.properties.get("permutation_map"), AffineMapAttr):
        axes = zip(order.data.results, shape, strict=False)
        widths = {axis.position: size for axis, size in axes if isinstance(axis, AffineDimExpr)}
    return Access(op, memref, op.name in _WRITES, tuple(subscripts), tuple(widths.get(k, 1) for k in range(rank)))


def _through_views(access: Access, reader: Reader) -> Access:
    while access.memref is not None and isinstance(view := access.memref.owner, Operation):
        source = view.operands[0] if view.name in VIEWS else None
        if source is None or not isinstance(source.type, MemRefType):
            break
        if view.name in CASTS or access.subscripts is None:
            access = replace(access, memref=source)
        elif view.name == "memref.subview" and (composed := _through_subview(access, view, reader)):
            access = composed
        else:
            break
    return access


def _through_subview(access: Access, view: Operation, reader: Reader) -> Access | None:
    dynamic = iter(view.operands[1:])
    offsets, sizes, strides = (
        [reader.value(next(dynamic)) if n == DYNAMIC_INDEX else Form.number(n) for n in cast(Any, held).get_values()]
        for held in (view.properties[f"static_{name}"] for name in ("offsets", "sizes", "strides"))
    )
    # The subscript of an axis of size 1 is 0, so it does not matter which of those the view drops.
    shape = cast(MemRefType, view.results[0].type).get_shape()
    kept = [
        (form, width)
        for form, width, size in zip(access.subscripts or (), access.widths, shape, strict=True)
        if size != 1
    ]
    axes = [axis for axis, size in enumerate(sizes) if size.constant != 1]
    if len(axes) != len(kept):
        return None
    widths = [1] * len(offsets)
    for axis, (form, width) in zip(axes, kept, strict=True):
        if width > 1 and (strides[axis].constant or 0) < 1:
            return None
        offsets[axis] += form.combine(AffineBinaryOpKind.Mul, strides[axis])
        widths[axis] = (width - 1) * strides[axis].offset + 1
    return replace(access, memref=view.operands[0], subscripts=tuple(offsets), widths=tuple(widths))
