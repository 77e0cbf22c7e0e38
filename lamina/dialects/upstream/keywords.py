"""Syntax for a property that is a number in the generic form, and a word in the custom one."""

from typing import Any

from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.irdl import IRDLOperation
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
    irdl_custom_directive,
)
from xdsl.parser import Parser
from xdsl.printer import Printer


@irdl_custom_directive
class Word(CustomDirective):
    """`custom<Word>($kind)`: the op's `WORDS["kind"]` has the word for each number."""

    property: AttributeVariable

    def _words(self, op: Any) -> tuple[str, ...]:
        return op.WORDS[self.property.name]

    def parse(self, parser: Parser, state: ParsingState) -> None:
        words = self._words(state.op_type)
        self.property.set(state, IntegerAttr(words.index(parser.parse_keyword_in(words)), i64))

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        number: Any = op.properties[self.property.name]
        state.print_whitespace(printer)
        printer.print_string(self._words(op)[int(number.value.data)])

    def is_anchorable(self) -> bool:
        return True

    def is_present(self, op: IRDLOperation) -> bool:
        return self.property.is_present(op)
