"""`memref`: xDSL's, with upstream's syntax for the ops that lack it."""

from typing import Self, cast

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I32,
    AnyDenseElement,
    BoolAttr,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    SymbolNameConstraint,
    TensorType,
    UnitAttr,
    i32,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryAllocEffect, Pure, SymbolOpInterface

from lamina.dialects import syntax
from lamina.dialects.upstream.defining import SEGMENT_SIZES, extended, require, revised, segment_sizes
from lamina.dialects.upstream.exact import print_dense


@irdl_op_definition
class AllocOp(IRDLOperation):
    """An uninitialized buffer, which lasts until its `memref.dealloc`."""

    name = "memref.alloc"
    dynamic_sizes = var_operand_def(IndexType)
    symbol_operands = var_operand_def(IndexType)
    memref = result_def(MemRefType)
    alignment = opt_prop_def(IntegerAttr)
    irdl_options = (AttrSizedOperandSegments(as_property=True), ParsePropInAttrDict())
    traits = traits_def(MemoryAllocEffect())
    assembly_format = "`(` $dynamic_sizes `)` (`` `[` $symbol_operands^ `]`)? attr-dict `:` type($memref)"

    def __post_init__(self) -> None:
        self.properties.setdefault(SEGMENT_SIZES, segment_sizes(len(self.operands), 0))
        super().__post_init__()

    def verify_(self) -> None:
        count = self.memref.type.get_shape().count(DYNAMIC_INDEX)
        require(len(self.operands) == count, f"{count} sizes for {self.memref.type}", len(self.operands))


@irdl_op_definition
class GlobalOp(IRDLOperation):
    """A table that the whole module can read."""

    name = "memref.global"
    sym_name = prop_def(SymbolNameConstraint())
    sym_visibility = prop_def(StringAttr, default_value=StringAttr("private"))
    type = prop_def(MemRefType)
    initial_value = prop_def(DenseIntOrFPElementsAttr)
    constant = opt_prop_def(UnitAttr)
    alignment = opt_prop_def(IntegerAttr)
    traits = traits_def(SymbolOpInterface())

    def verify_(self) -> None:
        expected = _tensor_like(self.type)
        require(self.initial_value.type == expected, f"a value of type {expected}", self.initial_value.type)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.sym_visibility} {'constant ' if self.constant else ''}")
        printer.print_symbol_name(self.sym_name)
        printer.print_string(f" : {self.type} = ")
        print_dense(printer, self.initial_value)
        printer.print_op_attributes(self.attributes | ({"alignment": self.alignment} if self.alignment else {}))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {
            "sym_visibility": StringAttr(parser.parse_optional_str_literal() or "public")
        }
        if parser.parse_optional_keyword("constant"):
            properties["constant"] = UnitAttr()
        properties["sym_name"] = parser.parse_symbol_name()
        parser.parse_punctuation(":")
        properties["type"] = type = parser.parse_type()
        if not isinstance(type, MemRefType):
            parser.raise_error(f"expected a memref type, found {type}")
        parser.parse_punctuation("=")
        parser.parse_keyword("dense")
        properties["initial_value"] = parser.parse_dense_int_or_fp_elements_attr(_tensor_like(cast(MemRefType, type)))
        attributes = parser.parse_optional_attr_dict()
        if "alignment" in attributes:
            properties["alignment"] = attributes.pop("alignment")
        return cls.create(properties=properties, attributes=attributes)


def _tensor_like(type: MemRefType) -> TensorType[AnyDenseElement]:
    return TensorType(cast(AnyDenseElement, type.element_type), type.get_shape())


@irdl_op_definition
class ExtractAlignedPointerAsIndexOp(IRDLOperation):
    """The address of element 0."""

    name = "memref.extract_aligned_pointer_as_index"
    source = operand_def(MemRefType)
    aligned_pointer = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "$source `:` type($source) `->` type($aligned_pointer) attr-dict"


@irdl_op_definition
class PrefetchOp(IRDLOperation):
    """A hint that an element will soon be used. It changes nothing, and never faults."""

    name = "memref.prefetch"
    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    isWrite = prop_def(BoolAttr)
    localityHint = prop_def(IntegerAttr[I32])
    isDataCache = prop_def(BoolAttr)

    @classmethod
    def of(
        cls, buffer: SSAValue, *indices: SSAValue, write: bool = False, locality: int = 3, data: bool = True
    ) -> Self:
        flags = {"isWrite": BoolAttr.from_bool(write), "isDataCache": BoolAttr.from_bool(data)}
        return cls.create(operands=[buffer, *indices], properties={**flags, "localityHint": IntegerAttr(locality, i32)})

    def verify_(self) -> None:
        rank = cast(MemRefType, self.memref.type).get_num_dims()
        require(len(self.indices) == rank, f"{rank} indices", len(self.indices))
        require(0 <= self.localityHint.value.data <= 3, "a locality from 0 to 3", self.localityHint.value.data)

    def print(self, printer: Printer) -> None:
        access, cache = (
            "write" if self.isWrite.value.data else "read",
            "data" if self.isDataCache.value.data else "instr",
        )
        syntax.write(printer, " ", self.memref, "[", self.indices, f"], {access}, ")
        syntax.write(
            printer, f"locality<{self.localityHint.value.data}>, {cache}", self.attributes, " : ", self.memref.type
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def one_of(yes: str, no: str) -> bool:
            parser.parse_punctuation(",")
            return bool(parser.parse_optional_keyword(yes)) or not parser.parse_keyword(no)

        buffer = parser.parse_unresolved_operand()
        indices = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parser.parse_operand(IndexType()))
        write = one_of("write", "read")
        parser.parse_punctuation(",")
        parser.parse_keyword("locality")
        with parser.in_angle_brackets():
            locality = parser.parse_integer(allow_boolean=False, allow_negative=False)
        data, attributes = one_of("data", "instr"), parser.parse_optional_attr_dict()
        source = parser.resolve_operand(buffer, syntax.parse_type(parser))
        return syntax.with_attributes(
            cls.of(source, *indices, write=write, locality=min(locality, 4), data=data), attributes
        )


@revised
class CopyOp(memref.CopyOp):
    """Copies each element to another memref of the same shape."""

    assembly_format = "$source `,` $destination attr-dict `:` type($source) `to` type($destination)"


@revised
class CastOp(memref.CastOp):
    """The same elements, under a type that says more or less of their shape and layout."""

    assembly_format = "$source attr-dict `:` type($source) `to` type($dest)"


MemRef = extended(memref.MemRef, [CopyOp, CastOp, AllocOp, GlobalOp, ExtractAlignedPointerAsIndexOp, PrefetchOp])
