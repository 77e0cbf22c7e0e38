"""The view that each of the `memref` ops which only rename elements makes of its operand's."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation

from lamina.dialects import facts
from lamina.dialects.verify import InvalidOp
from lamina.passes.ops import Index
from lamina.passes.plain.code import Code, mixed, name_of, shape_of
from lamina.passes.plain.views import View, dense_strides
from lamina.signature import MAX_INDEX


def window(subview: Operation) -> tuple[list[Index], list[Index], list[Index]]:
    """The offsets, sizes and steps of a `memref.subview` or a `memref.reinterpret_cast`."""
    operands = iter(subview.operands[1:])
    offsets, sizes, steps = (
        mixed(_numbers(subview, f"static_{part}"), operands) for part in ("offsets", "sizes", "strides")
    )
    return offsets, sizes, steps


def groups_of(reshape: Operation) -> list[list[int]]:
    return facts.to_data(reshape.properties["reassociation"])


def expanded_sizes(expansion: Operation) -> list[Index]:
    return mixed(_numbers(expansion, "static_output_shape"), expansion.operands[1:])


def _numbers(op: Operation, name: str) -> tuple[int, ...]:
    return cast(Any, op.properties[name]).get_values()


def _cast(code: Code, op: Operation, view: View) -> View:
    shape = shape_of(op.results[0])
    return view._replace(sizes=[size if n == DYNAMIC_INDEX else n for n, size in zip(shape, view.sizes, strict=True)])


def _subview(code: Code, op: Operation, view: View) -> View:
    offsets, sizes, steps = window(op)
    kept = kept_axes(op)
    strides = [code.product(view.strides[axis], steps[axis]) for axis in kept]
    return view._replace(offset=view.position(code, offsets), sizes=[sizes[axis] for axis in kept], strides=strides)


def _whole(op: Operation, view: View) -> Sequence[Index]:
    if view.whole is None:
        known = "an argument that overlaps none, an allocation or a global, with a dense layout"
        raise InvalidOp(op, f"cannot be run: its operand must plainly be a view of {known}")
    return view.whole


def metadata(op: Operation, view: View) -> tuple[View, list[Index]]:
    """The results of a `memref.extract_strided_metadata`."""
    return View(view.buffer, 0, [], [], _whole(op, view)), [view.offset, *view.sizes, *view.strides]


def _reinterpret(code: Code, op: Operation, view: View) -> View:
    (offset,), sizes, strides = window(op)
    length, zero = code.real(code.product(*_whole(op, view))), code.real(0)
    spans = [code.real(code.sum(size, -1), stride) for size, stride in zip(sizes, strides, strict=True)]
    first, last = (
        code.chain("arith.addf", [code.real(offset), *(code.make(extreme, [span, zero]) for span in spans)])
        for extreme in ("arith.minimumf", "arith.maximumf")
    )
    is_inside = code.make("arith.andi", [code.compare("oge", first, zero), code.compare("olt", last, length)])
    holds = code.chain("arith.ori", [is_inside, *(code.test("eq", size, 0) for size in sizes)])
    holds = code.chain("arith.andi", [holds, *(code.test("ule", size, MAX_INDEX) for size in sizes)])
    code.require(holds, f"the view is outside the buffer of {name_of(op.operands[0])}")
    return view._replace(offset=offset, sizes=sizes, strides=strides)


def kept_axes(subview: Operation) -> list[int]:
    """The others have the size 1. Which of several such axes goes makes no difference to any element."""
    shape, kept = shape_of(subview.results[0]), list[int]()
    for axis, size in enumerate(_numbers(subview, "static_sizes")):
        if len(kept) < len(shape) and (size != 1 or shape[len(kept)] == 1):
            kept.append(axis)
    return kept


def _transpose(code: Code, op: Operation, view: View) -> View:
    order = [result.position for result in cast(Any, op.properties["permutation"]).data.results]
    return view._replace(sizes=[view.sizes[k] for k in order], strides=[view.strides[k] for k in order])


def _expand(code: Code, op: Operation, view: View) -> View:
    sizes, strides = expanded_sizes(op), list[Index]()
    for group, stride in zip(groups_of(op), view.strides, strict=True):
        strides += dense_strides(code, [sizes[axis] for axis in group], stride)
    return view._replace(sizes=sizes, strides=strides or [1] * len(sizes))


def _collapse(code: Code, op: Operation, view: View) -> View:
    sizes, strides = list[Index](), list[Index]()
    for group in groups_of(op):
        size: Index = 1
        stride: Index = 1
        for axis in reversed(group):
            stride = _if_one(code, size, view.strides[axis], stride)
            expected = code.product(stride, size)
            if (found := _if_one(code, view.sizes[axis], expected, view.strides[axis])) != expected:
                is_empty = code.test("eq", code.product(*view.sizes), 0)
                holds = code.make("arith.ori", [is_empty, code.test("eq", found, expected)])
                code.require(holds, "the axes to be collapsed are not contiguous")
            size = code.product(size, view.sizes[axis])
        sizes.append(size)
        strides.append(stride)
    return view._replace(sizes=sizes, strides=strides)


def _if_one(code: Code, size: Index, then: Index, otherwise: Index) -> Index:
    """The stride of an axis with one element means nothing."""
    if isinstance(size, int) or then == otherwise:
        return then if size == 1 else otherwise
    return code.make("arith.select", [code.test("eq", size, 1), code.index(then), code.index(otherwise)])


RULES: dict[str, Callable[[Code, Operation, View], View]] = {
    **dict.fromkeys(("memref.cast", "memref.memory_space_cast", "memref.assume_alignment"), _cast),
    "memref.subview": _subview,
    "memref.reinterpret_cast": _reinterpret,
    "memref.transpose": _transpose,
    "memref.expand_shape": _expand,
    "memref.collapse_shape": _collapse,
}
