"""What upstream asks of a builtin type beyond its syntax."""

from typing import cast

from xdsl.dialects.builtin import (
    AffineMapAttr,
    IntegerAttr,
    IntegerType,
    MemRefType,
    NoneAttr,
    ShapedType,
    StridedLayoutAttr,
    VectorType,
)
from xdsl.ir import TypeAttribute
from xdsl.ir.affine import AffineMap
from xdsl.parser import Parser
from xdsl.utils.hints import isa

_MAX_BITS = 2**24 - 1
_NO_ELEMENTS = ("fun", "tensor", "tuple", "none_type")


def check_type(parser: Parser, type: TypeAttribute, start: int) -> TypeAttribute:
    """The type, less an identity layout and memory space 0, which make no difference."""
    if isinstance(type, IntegerType) and cast(IntegerType, type).bitwidth > _MAX_BITS:
        parser.raise_error(f"integer bitwidth is limited to {_MAX_BITS} bits", start)
    if isinstance(type, ShapedType) and max(type.get_shape(), default=0) >= 1 << 63:
        parser.raise_error("invalid dimension: it must fit in 64 bits", start)
    if isinstance(type, VectorType):
        if (size := min(cast(VectorType, type).get_shape(), default=1)) <= 0:
            parser.raise_error(f"vector types must have positive constant sizes but got {size}", start)
        if cast(VectorType, type).element_type.name in (*_NO_ELEMENTS, "memref", "vector", "complex"):
            parser.raise_error("vector elements must be int/index/float type", start)
    if not isinstance(type, MemRefType):
        return cast(TypeAttribute, type)
    type = cast(MemRefType, type)
    if type.element_type.name in _NO_ELEMENTS:
        parser.raise_error("invalid memref element type", start)
    layout, space, rank = type.layout, type.memory_space, type.get_num_dims()
    if isinstance(layout, StridedLayoutAttr) and len(layout.strides) != rank:
        parser.raise_error("expected the number of strides to match the rank", start)
    if isinstance(layout, AffineMapAttr):
        if layout.data.num_dims != rank:
            parser.raise_error(
                f"memref layout mismatch between rank and affine map: {rank} != {layout.data.num_dims}", start
            )
        layout = NoneAttr() if layout.data == AffineMap.identity(rank) else layout
    if isa(space, IntegerAttr) and not space.value.data:
        space = NoneAttr()
    return MemRefType(type.element_type, type.shape, layout, space)
