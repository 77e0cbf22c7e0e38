"""Rules for `memref`."""

from typing import Any, cast

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr
from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from lamina.dialects.upstream import OPS
from lamina.dialects.upstream.clauses import mixed, split_mixed
from lamina.dialects.upstream.defining import SEGMENT_SIZES, constant_of, segment_sizes, shape_of
from lamina.dialects.upstream.layouts import Layout, kept_axes, layout_of, sliced, typed
from lamina.passes.cleanup.editor import Editor, Outcome, rule
from lamina.passes.ops import made_by
from lamina.passes.surgery import erase

_ALLOCATIONS = ("memref.alloc", "memref.alloca")
_BOX = ("offsets", "sizes", "strides")
# The position of the memref among the operands.
_USERS = {
    **dict.fromkeys(("memref.load", "memref.dim", "memref.dealloc", "memref.prefetch", "affine.load"), 0),
    **dict.fromkeys(("memref.store", "memref.atomic_rmw", "affine.store"), 1),
}
_VECTOR_USERS = {
    **dict.fromkeys(("vector.load", "vector.transfer_read", "affine.vector_load"), 0),
    **dict.fromkeys(("vector.store", "vector.transfer_write", "affine.vector_store"), 1),
}
_Entries = list[SSAValue | int]


def _entries(op: Any, name: str) -> _Entries:
    return mixed(op.properties[f"static_{name}"].get_values(), getattr(op, name))


def _sizes(buffer: SSAValue) -> _Entries | None:
    """The number or the value that was given for each axis."""
    shape = shape_of(buffer.type)
    if op := made_by(buffer, *_ALLOCATIONS):
        return mixed(shape, op.operands)
    op = made_by(buffer, "memref.subview", "memref.reinterpret_cast")
    return sizes if op and len(sizes := _entries(op, "sizes")) == len(shape) else None


def _with_constants(entries: _Entries) -> _Entries:
    """A negative number stays a value, since it would not verify."""
    numbers = [entry if isinstance(entry, int) else constant_of(entry) for entry in entries]
    return [entry if n is None or n < 0 else n for entry, n in zip(entries, numbers, strict=True)]


@rule("memref.dim")
def known_size(op: Operation, edit: Editor) -> Outcome:
    buffer, axis = op.operands[0], constant_of(op.operands[1])
    if axis is None or not 0 <= axis < len(shape := shape_of(buffer.type)):
        return None
    size = (_sizes(buffer) or shape)[int(axis)]
    return size if not isinstance(size, int) else None if size == DYNAMIC_INDEX else edit.constant(size)


@rule("memref.rank")
def known_rank(op: Operation, edit: Editor) -> Outcome:
    type = op.operands[0].type
    return edit.constant(len(shape_of(type))) if type.name == MemRefType.name else None


@rule(*_USERS, *_VECTOR_USERS)
def skip_cast(op: Operation, edit: Editor) -> Outcome:
    position = _USERS.get(op.name, _VECTOR_USERS.get(op.name, 0))
    if not (inner := made_by(op.operands[position], "memref.cast")):
        return None
    source = inner.operands[0]
    if not isa(source.type, MemRefType) or (op.name in _VECTOR_USERS and source.type.layout != NoneAttr()):
        return None
    op.operands[position] = source
    return True


@rule("memref.cast", "memref.memory_space_cast")
def needless_cast(op: Operation, edit: Editor) -> Outcome:
    source, type = op.operands[0], op.results[0].type
    if (inner := made_by(source, op.name)) and inner.operands[0].type == type:
        return inner.operands[0]
    return source if source.type == type else None


@rule("memref.copy")
def copy_to_itself(op: Operation, edit: Editor) -> Outcome:
    return () if op.operands[0] is op.operands[1] else None


@rule(*_ALLOCATIONS)
def unread_buffer(op: Operation, edit: Editor) -> Outcome:
    uses = op.results[0].uses
    if not all((use.operation.name, use.index) in (("memref.store", 1), ("memref.dealloc", 0)) for use in uses):
        return None
    for user in [use.operation for use in uses]:
        erase(user)
    erase(op)
    return True


@rule(*_ALLOCATIONS)
def static_allocation(op: memref.AllocOp, edit: Editor) -> Outcome:
    type = op.memref.type
    if not op.operands or type.layout != NoneAttr():
        return None
    sizes = _with_constants(mixed(type.get_shape(), op.operands))
    if len(dynamic := split_mixed(sizes)[1]) == len(op.operands):
        return None
    shape = [size if isinstance(size, int) else DYNAMIC_INDEX for size in sizes]
    properties = op.properties | {SEGMENT_SIZES: segment_sizes(len(dynamic), 0)}
    buffer = edit.new(
        op.name, *dynamic, type=MemRefType(type.element_type, shape, memory_space=type.memory_space), **properties
    )
    cast(Operation, buffer.owner).attributes = op.attributes
    return edit.new("memref.cast", buffer)


def _slice(whole: Layout, box: list[_Entries]) -> Layout:
    return sliced(whole, *([entry if isinstance(entry, int) else None for entry in entries] for entries in box))


@rule("memref.subview")
def static_subview(op: memref.SubviewOp, edit: Editor) -> Outcome:
    """Moves constants into the type, and takes a view of everything for its source."""
    source, type, old = cast(MemRefType, op.source.type), op.result.type, [_entries(op, name) for name in _BOX]
    if source == type and set(old[0]) <= {0} and tuple(old[1]) == type.get_shape() and set(old[2]) <= {1}:
        return op.source
    box, whole, found = [_with_constants(entries) for entries in old], layout_of(source), layout_of(type)
    if box == old or not whole or not found or (axes := kept_axes(_slice(whole, old), found)) is None:
        return None
    sizes, strides, offset = _slice(whole, box)
    layout = Layout(tuple(sizes[axis] for axis in axes), tuple(strides[axis] for axis in axes), offset)
    parts = [split_mixed(entries) for entries in box]
    view = OPS[op.name].create(
        operands=[op.source, *(value for _, values in parts for value in values)],
        result_types=[typed(layout, type)],
        properties={f"static_{name}": numbers for name, (numbers, _) in zip(_BOX, parts, strict=True)}
        | {SEGMENT_SIZES: segment_sizes(1, *(len(values) for _, values in parts))},
        attributes=op.attributes,
    )
    try:
        view.verify_()
    except VerifyException:  # it lies outside its source, which is no error in code that never runs
        view.drop_all_references()
        return None
    return edit.new("memref.cast", edit.place(view).results[0])
