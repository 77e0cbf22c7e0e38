"""The type of a tensor: MLIR's own, with an encoding that says what its `?` extents are."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, cast

from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, NoneAttr, StringAttr, TensorType, i64
from xdsl.ir import Attribute, SSAValue

from lamina.dialects.checks import expect, fail, listed
from lamina.dialects.image.types import ELEMENT_TYPES, ELEMENTS, MAX_RANK, ArrayType
from lamina.dialects.tensor import dims
from lamina.dialects.tensor.dims import Dim, Size
from lamina.scalars import MAX_EXTENT, Element

Shape = tuple[Dim, ...]


class Type(NamedTuple):
    """It is written `tensor<?x?x3xf32, ["N", "(W // 2)"]>`."""

    element: Element
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def fixed_shape(self) -> tuple[int, ...]:
        """For a tensor that is known not to depend on the sizes."""
        assert not any(isinstance(extent, Size) for extent in self.shape)
        return cast(tuple[int, ...], self.shape)

    def with_shape(self, shape: Sequence[Dim]) -> "Type":
        return Type(self.element, tuple(shape))

    def with_extent(self, axis: int, extent: Dim) -> "Type":
        return self.with_shape([extent if k == axis else old for k, old in enumerate(self.shape)])

    def with_sizes(self, sizes: Mapping[str, Dim]) -> "Type":
        return self.with_shape([dims.substituted(extent, sizes) for extent in self.shape])

    def attribute(self) -> Attribute:
        expect(self.rank <= MAX_RANK, f"at most {MAX_RANK} axes", self.rank)
        is_valid = all(isinstance(extent, Size) or 0 <= extent <= MAX_EXTENT for extent in self.shape)
        expect(is_valid, f"extents from 0 to {MAX_EXTENT}", self)
        open_ones = [StringAttr(str(extent)) for extent in self.shape if isinstance(extent, Size)]
        shape = [DYNAMIC_INDEX if isinstance(extent, Size) else int(extent) for extent in self.shape]
        return TensorType(ELEMENT_TYPES[self.element], shape, ArrayAttr(open_ones) if open_ones else NoneAttr())

    def __str__(self) -> str:
        return f"{self.element.name}[{', '.join(map(str, self.shape))}]"


def type_of(tensor: SSAValue) -> Type:
    return from_attribute(tensor.type)


def shape_of(tensor: SSAValue) -> Shape:
    return type_of(tensor).shape


@lru_cache(maxsize=1024)
def from_attribute(attribute: Attribute) -> Type:
    if not isinstance(attribute, TensorType):
        fail("a tensor", attribute)
    type = cast(TensorType[Attribute], attribute)
    expect(type.element_type in ELEMENTS, f"an element type ({listed(ELEMENTS)})", type.element_type)
    encoding = type.encoding
    texts = [*cast(ArrayAttr[Attribute], encoding).data] if isinstance(encoding, ArrayAttr) else []
    expect(len(texts) == type.get_shape().count(DYNAMIC_INDEX), 'a size for each `?`, as in tensor<?xf32, ["N"]>', type)
    shape = (dim_from(texts.pop(0)) if extent == DYNAMIC_INDEX else extent for extent in type.get_shape())
    return Type(ELEMENTS[type.element_type], tuple(shape))


def dim_from(text: Attribute) -> Dim:
    try:
        return dims.parsed(text.data if isinstance(text, StringAttr) else "")
    except ValueError:
        fail("sizes and integers joined by `+ - * // min max`", text)


def sizes_in(inputs: Sequence[Type]) -> list[str]:
    """A network's sizes, in their order of first appearance as an extent of its inputs."""
    names = (extent.name for type in inputs for extent in type.shape if isinstance(extent, Size))
    return [name for name in dict.fromkeys(names) if name]


def as_arguments(inputs: Sequence[Type], sizes: int) -> list[Attribute]:
    """The types in which a pipeline has these tensors, and so many sizes."""
    given = (ArrayType.of(t.element, t.rank) if t.rank else ELEMENT_TYPES[t.element.reads_as] for t in inputs)
    return [*given, *[i64] * sizes]
