"""Records of 8-byte words, which are all the data structures that the support code has."""

from enum import IntEnum

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, TensorType, i64
from xdsl.ir import Attribute, SSAValue

from lamina.passes.llvm.builder import FunctionBuilder, ModuleBuilder, Operand


def add_zeroed_global(module: ModuleBuilder, name: str, words: int) -> None:
    module.add_global(name, DenseIntOrFPElementsAttr.from_list(TensorType(i64, [words]), [0]), is_constant=False)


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
