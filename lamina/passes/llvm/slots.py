"""Passes arguments as an array of 8-byte slots: from Python to the entry function, and through the pool to a task."""

from collections.abc import Sequence
from itertools import accumulate

from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute, SSAValue

from lamina.dialects.upstream.defining import bits_of, lanes_of
from lamina.passes.llvm.builder import WORD_BYTES, FunctionBuilder


def _starts(types: Sequence[Attribute]) -> list[int]:
    """The first slot of each value, and then the number of slots. A vector may take several."""
    return [0, *accumulate(-(-bits_of(type) * (lanes_of(type) or 1) // (8 * WORD_BYTES)) for type in types)]


def pack(builder: FunctionBuilder, values: Sequence[SSAValue]) -> SSAValue:
    *starts, count = _starts([value.type for value in values])
    slots = builder.stack_slot(i64, count)
    for value, start in zip(values, starts, strict=True):
        builder.store(value, builder.offset(slots, start))
    return slots


def unpack(builder: FunctionBuilder, slots: SSAValue, types: Sequence[Attribute]) -> list[SSAValue]:
    return [builder.load(builder.offset(slots, k), type) for type, k in zip(types, _starts(types), strict=False)]
