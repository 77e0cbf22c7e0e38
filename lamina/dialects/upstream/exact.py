"""A parser and a printer that keep every bit of a dense constant, and that read products of dims and symbols.

xDSL's own read `dense<0xFF800000>` as an integer, print `dense<[0.0, -0.0]>` as a splat, refuse `d0 * s0`, and take a
string that is not ASCII for bytes.
"""

from io import StringIO
from math import isfinite
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import (
    AffineMapAttr,
    AffineSetAttr,
    AnyDenseElement,
    AnyFloat,
    ArrayAttr,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    FixedBitwidthType,
    IndexType,
    IntegerAttr,
    RankedStructure,
    i1,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineMap, AffineSet
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.mlir_lexer import MLIRTokenKind

from lamina.dialects.upstream.affine_expressions import SemiAffineParser, spell_map, spell_set
from lamina.dialects.upstream.defining import bits_of

_MAX_DENSE_BYTES = 1 << 30  # a splat is held in full
_LONGEST_LIST = 256  # a longer constant is one hexadecimal string, which is far quicker to print and to parse


def dense_bits(dense: DenseIntOrFPElementsAttr) -> NDArray[Any]:
    """The bits of each element, as a signed integer."""
    return np.frombuffer(dense.data.data, f"<i{dense.get_element_type().compile_time_size}")


def print_dense(printer: Printer, dense: DenseIntOrFPElementsAttr) -> None:
    """Prints `dense<...>`, without the type."""
    element, bits = dense.get_element_type(), dense_bits(dense)
    is_splat = len(bits) > 0 and bool((bits == bits[0]).all())
    if not is_splat and element != i1 and len(bits) > _LONGEST_LIST:
        printer.print_string(f'dense<"0x{dense.data.data.hex().upper()}">')
        return

    def print_part(part: NDArray[Any]) -> None:
        raw = part.tobytes()
        if part.ndim:
            with printer.in_square_brackets():
                printer.print_list(part, print_part)
        elif not isinstance(element, AnyFloat):
            printer.print_string(str(bool(part)).lower() if element == i1 else str(element.unpack(raw, 1)[0]))
        elif np.isfinite(value := element.unpack(raw, 1)[0]):
            printer.print_float(value, element)
        else:
            printer.print_string(f"0x{raw[::-1].hex().upper()}")

    with printer.delimited("dense<", ">"):
        if len(bits):
            print_part(bits[0] if is_splat else bits.reshape(dense.get_shape()))


def name_of(printer: Printer, value: SSAValue) -> str:
    """What the printer calls the value."""
    stream, printer.stream = printer.stream, StringIO()
    name = printer.print_ssa_value(value)
    printer.stream = stream
    return f"%{name}"


class ExactPrinter(Printer):
    def print_attribute(self, attribute: Attribute) -> None:
        if type(attribute) is AffineMapAttr:
            self.print_affine("map", spell_map(attribute.data))
        elif type(attribute) is AffineSetAttr:
            self.print_affine("set", spell_set(attribute.data))
        elif type(attribute) is ArrayAttr:
            with self.in_square_brackets():
                self.print_list(attribute, self._print_item)
        elif isinstance(attribute, DenseIntOrFPElementsAttr):
            dense = cast(DenseIntOrFPElementsAttr, attribute)
            print_dense(self, dense)
            self.print_string(f" : {dense.type}")
        else:
            super().print_attribute(attribute)

    def _print_item(self, item: Attribute) -> None:
        if type(item) is IntegerAttr and item.type == i64:
            self.print_int(item.value.data)
        else:
            self.print_attribute(item)

    def print_float(self, value: float, type: AnyFloat) -> None:
        if isfinite(value):
            super().print_float(value, type)
        else:
            self.print_string(f"0x{type.pack([value])[::-1].hex().upper()}")

    def print_affine(self, kind: str, text: str) -> None:
        """Prints a `map` or a `set`, for which a subclass may put an alias."""
        self.print_string(text)


class ExactParser(Parser):
    def parse_optional_str_literal(self) -> str | None:
        if self._current_token.kind != MLIRTokenKind.BYTES_LIT:
            return super().parse_optional_str_literal()
        return self.parse_bytes_literal().decode(errors="replace")

    def parse_affine_map(self) -> AffineMap:
        return SemiAffineParser.within(self).parse_affine_map()

    def parse_affine_set(self) -> AffineSet:
        return SemiAffineParser.within(self).parse_affine_set()

    def parse_dense_int_or_fp_elements_attr(
        self, type: RankedStructure[AnyDenseElement] | None
    ) -> DenseIntOrFPElementsAttr:
        self.parse_punctuation("<")
        literals: list[Parser._TensorLiteralElement] = []
        shape: list[int] = []
        if is_string := self._current_token.kind in (MLIRTokenKind.STRING_LIT, MLIRTokenKind.BYTES_LIT):
            digits = self._consume_token().text[3:-1]
        else:
            digits = ""
            if self._current_token.kind != MLIRTokenKind.GREATER:
                literals, shape = self._parse_tensor_literal()
        self.parse_punctuation(">")
        if type is None:
            self.parse_punctuation(":")
            type = self._parse_dense_literal_type()

        element, count = type.get_element_type(), type.element_count()
        if not isinstance(element, FixedBitwidthType | IndexType) or (
            element.name == "integer_type" and bits_of(element) > 64
        ):
            self.raise_error(f"a dense constant must have integers of up to 64 bits, or floats; found {element}")
        if min(type.get_shape(), default=0) < 0:
            self.raise_error("elements literal type must have static shape")
        if count * element.compile_time_size > _MAX_DENSE_BYTES:
            self.raise_error(f"a dense constant has at most {_MAX_DENSE_BYTES:,} bytes")
        if shape and tuple(shape) != type.get_shape():
            self.raise_error(
                f"inferred shape of elements literal ({shape}) does not match type ({[*type.get_shape()]})"
            )
        try:
            data = bytes.fromhex(digits) if is_string else b"".join(self._pack(each, element) for each in literals)
        except (ValueError, OverflowError):
            self.raise_error(f"expected constants that fit {element}")
        if element == i1:
            bits = np.frombuffer(data, np.uint8)
            if is_string and len(data) != count:  # upstream packs eight to a byte
                bits = np.unpackbits(bits, bitorder="little")[:count]
            data = (-(bits != 0).astype(np.int8)).tobytes()
        if len(data) == element.compile_time_size:
            data *= count
        if len(data) != count * element.compile_time_size:
            self.raise_error(f"expected {count} elements, found {len(data) // element.compile_time_size}")
        return DenseIntOrFPElementsAttr(type, BytesAttr(data))

    def _pack(self, literal: "Parser._TensorLiteralElement", element: Any) -> bytes:
        if isinstance(element, AnyFloat) and not literal.span.text.startswith("0x"):
            return element.pack([literal.to_float(self)])
        value, size = literal.to_int(self), cast(int, element.compile_time_size)
        return value.to_bytes(size, "little", signed=value < 0)
