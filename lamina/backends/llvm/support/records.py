"""Records of 8-byte words and strings, which are all the data structures that the support code has."""

import hashlib
from enum import IntEnum

from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr, TensorType, i8, i64
from xdsl.ir import Attribute, SSAValue

from lamina.passes.llvm.builder import FunctionBuilder, ModuleBuilder, Operand


def add_zeroed_global(module: ModuleBuilder, name: str, words: int) -> None:
    module.add_global(name, DenseIntOrFPElementsAttr.from_list(TensorType(i64, [words]), [0]), is_constant=False)


def text(b: FunctionBuilder, string: str) -> SSAValue:
    """The address of a C string."""
    data = string.encode(errors="replace") + b"\0"
    name = f"lamina.text.{hashlib.sha256(data).hexdigest()[:16]}"
    b.module.add_global(name, DenseIntOrFPElementsAttr(TensorType(i8, [len(data)]), BytesAttr(data)), is_constant=True)
    return b.address_of(name)


class Record:
    """The record at an address. A field is the position of a word in it."""

    def __init__(self, builder: FunctionBuilder, address: SSAValue) -> None:
        self._builder, self.address = builder, address

    def at(self, field: IntEnum) -> SSAValue:
        return self._builder.offset(self.address, field.value)

    def get(self, field: IntEnum, type: Attribute = i64) -> SSAValue:
        return self._builder.load(self.at(field), type)

    def set(self, field: IntEnum, value: Operand) -> None:
        self._builder.store(value, self.at(field))
