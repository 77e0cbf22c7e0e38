"""A memref of any rank and layout, as a place in a flat buffer."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, cast

from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerType, MemRefType, i1, i64
from xdsl.ir import Attribute, SSAValue

from lamina.dialects.upstream.defining import bits_of, element_of
from lamina.dialects.upstream.layouts import layout_of
from lamina.integers import power_of_two_above
from lamina.passes import ops
from lamina.passes.ops import Index
from lamina.passes.plain.code import Code


@cache
def stored(element: Attribute) -> Attribute:
    """The type that holds an element in memory: an integer takes a power of two of bytes, in a vector too."""
    if isinstance(element, IntegerType):
        return ops.integer(max(8, power_of_two_above(element.bitwidth)))
    return i64 if element == ops.INDEX else element


def flat_type(element: Attribute) -> MemRefType:
    return MemRefType(stored(element), [DYNAMIC_INDEX])


def converted(code: Code, value: SSAValue, element: Attribute) -> SSAValue:
    """A scalar or vector on its way into or out of memory, or a slot of the entry point."""
    source = element_of(value.type)
    if source == element:
        return value
    if not ops.is_integer(value):
        return code.cast("arith.extf" if bits_of(element) > bits_of(source) else "arith.truncf", value, element)
    if ops.INDEX in (source, element):
        return code.cast("arith.index_cast", value, element)
    if element == i1:
        return code.compare("ne", value, code.splat(0, value))
    return code.resize(value, bits_of(element))


class View(NamedTuple):
    """Element `(i, j)` is `buffer[offset + i * strides[0] + j * strides[1]]`.

    `whole` has the extents of the memref that first had the buffer, if that is known and is typed as dense.
    """

    buffer: SSAValue
    offset: Index
    sizes: Sequence[Index]
    strides: Sequence[Index]
    whole: Sequence[Index] | None = None

    @staticmethod
    def dense(code: Code, buffer: SSAValue, sizes: Sequence[Index], memref: SSAValue | None = None) -> "View":
        whole = sizes if memref and _may_be_dense(cast(MemRefType, memref.type)) else None
        return View(buffer, 0, sizes, dense_strides(code, sizes), whole)

    def position(self, code: Code, indices: Sequence[Index]) -> Index:
        return code.sum(self.offset, *(code.product(*pair) for pair in zip(indices, self.strides, strict=True)))

    def load(self, code: Code, indices: Sequence[Index]) -> SSAValue:
        position = code.index(self.position(code, indices))
        return code.make("memref.load", [self.buffer, position], ops.element_of(self.buffer))

    def store(self, code: Code, value: SSAValue, indices: Sequence[Index]) -> None:
        value = converted(code, value, ops.element_of(self.buffer))
        code.add(ops.create("memref.store", [value, self.buffer, code.index(self.position(code, indices))]))

    def copy_to(self, code: Code, target: "View", *indices: SSAValue) -> None:
        def inner_loops(inside: Code, counter: SSAValue) -> None:
            self.copy_to(inside, target, *indices, counter)

        if len(indices) == len(self.sizes):
            target.store(code, self.load(code, indices), indices)
        else:
            code.loop((0, self.sizes[len(indices)], 1), inner_loops)

    def parts(self, code: Code) -> list[SSAValue]:
        """The values that stand for it where control flow or a call passes it on."""
        return [self.buffer, *map(code.index, (self.offset, *self.sizes, *self.strides))]

    @staticmethod
    def part_types(type: MemRefType) -> list[Attribute]:
        return [flat_type(type.element_type), *[ops.INDEX] * (1 + 2 * type.get_num_dims())]

    @staticmethod
    def from_parts(type: MemRefType, parts: Sequence[SSAValue]) -> "View":
        buffer, offset, *rest = parts
        sizes = [part if n == DYNAMIC_INDEX else n for n, part in zip(type.get_shape(), rest, strict=False)]
        return View(buffer, offset, sizes, rest[len(sizes) :])


def _may_be_dense(type: MemRefType) -> bool:
    """Whether all that the type says of its layout is true of a dense buffer."""
    stated, dense = layout_of(type), layout_of(MemRefType(type.element_type, type.get_shape()))
    if not (stated and dense) or stated.offset:
        return False
    return all(stride in (None, actual) for stride, actual in zip(stated.strides, dense.strides, strict=True))


def dense_strides(code: Code, sizes: Sequence[Index], innermost: Index = 1) -> list[Index]:
    strides = [innermost]
    for size in reversed(sizes[1:]):
        strides.append(code.product(strides[-1], size))
    return strides[: len(sizes)][::-1]
