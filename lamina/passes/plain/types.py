"""The types that a plain function may hold."""

from functools import cache
from typing import cast

from xdsl.dialects.builtin import (
    IndexType,
    IntegerType,
    MemRefType,
    ModuleOp,
    Signedness,
    VectorType,
    f16,
    f32,
    f64,
)
from xdsl.ir import Attribute

from lamina.dialects.regions import blocks_of
from lamina.dialects.verify import InvalidOp

MAX_LANES = 8192
MAX_BITS = 1024


def check_types(module: ModuleOp) -> None:
    """Refuses the first op with a builtin type that cannot be run. A plugin's types are left to its lowering."""
    for op in module.walk():
        arguments = (type for block in blocks_of(op) for type in block.arg_types)
        for type in (*arguments, *op.result_types):
            if limit := _broken_limit(type):
                raise InvalidOp(op, f"has the type `{type}`, which cannot be run: {limit}")


@cache
def _broken_limit(type: Attribute) -> str | None:
    match type:
        case VectorType() if type.get_num_scalable_dims() or not 0 < type.element_count() <= MAX_LANES:
            return f"a vector has a fixed number of lanes, up to {MAX_LANES}"
        case VectorType() | MemRefType():
            element = cast(MemRefType, type).element_type
            return (
                "its elements must be scalars, or vectors if it has no layout"
                if isinstance(element, VectorType | MemRefType)
                else _broken_limit(element)
            )
        case IntegerType() if type.signedness.data is not Signedness.SIGNLESS or not 0 < type.bitwidth <= MAX_BITS:
            return f"an integer is signless, and has at most {MAX_BITS} bits"
        case _ if isinstance(type, IntegerType | IndexType) or type in (f16, f32, f64) or "." in type.name:
            return None
        case _:
            return "there are integers, `index`, `f16`, `f32` and `f64`, and vectors and ranked memrefs of those"
