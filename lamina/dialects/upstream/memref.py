"""`memref`: buffers and their elements. `views.py` has the rest of the dialect."""

from typing import ClassVar, Self, cast

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I32,
    AffineMapAttr,
    AnyDenseElement,
    BoolAttr,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StridedLayoutAttr,
    StringAttr,
    TensorType,
    UnitAttr,
)
from xdsl.ir import Attribute, Dialect, Operation, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    lazy_traits_def,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    HasParent,
    IsTerminator,
    MemoryAllocEffect,
    MemoryReadEffect,
    MemoryWriteEffect,
    Pure,
    SingleBlockImplicitTerminator,
    SymbolOpInterface,
)

from lamina.dialects.syntax import write
from lamina.dialects.upstream import clauses
from lamina.dialects.upstream.defining import (
    ATOMIC_KINDS,
    SEGMENT_SIZES,
    check,
    described,
    operation,
    require,
    require_indices,
    segment_sizes,
    shape_of,
    verify_atomic_kind,
)
from lamina.dialects.upstream.exact import print_dense
from lamina.dialects.upstream.keywords import Word
from lamina.dialects.upstream.layouts import known, may_equal
from lamina.dialects.upstream.views import ANY_MEMREF, VIEWS


def _verify_alignment(op: Operation) -> None:
    if isinstance(alignment := op.properties.get("alignment"), IntegerAttr):
        number = alignment.value.data
        require(number >= 0 and number.bit_count() <= 1, "an alignment that is a power of 2", number)


class _Allocation(IRDLOperation):
    traits = traits_def(MemoryAllocEffect())
    assembly_format = "`(` $dynamic_sizes `)` (`` `[` $symbol_operands^ `]`)? attr-dict `:` type($memref)"

    def __post_init__(self) -> None:
        self.properties.setdefault(SEGMENT_SIZES, segment_sizes(len(self.operands), 0))
        super().__post_init__()

    def verify_(self) -> None:
        op = cast(memref.AllocOp, self)
        type, layout = op.memref.type, op.memref.type.layout
        given, needed = len(op.dynamic_sizes), type.get_shape().count(DYNAMIC_INDEX)
        check(given == needed, f"incorrect number of dynamic sizes, has {given}, expected {needed}")
        symbols = layout.data.num_symbols if isinstance(layout, AffineMapAttr) else 0
        if isinstance(layout, StridedLayoutAttr):
            symbols = [*layout.get_strides(), layout.get_offset()].count(None)
        check(len(op.symbol_operands) == symbols, "symbol operand count does not equal memref symbol count")
        _verify_alignment(self)


@operation
class AllocOp(_Allocation, memref.AllocOp):
    """An uninitialized buffer, which lasts until its `memref.dealloc`."""


@operation
class AllocaOp(_Allocation, memref.AllocaOp):
    """An uninitialized buffer, which lasts until its function or `memref.alloca_scope` ends."""


@operation
class ReallocOp(IRDLOperation):
    """Frees a buffer with one axis, and gives one of another size that starts with the same elements."""

    name = "memref.realloc"
    source = operand_def(MemRefType)
    size = opt_operand_def(IndexType)
    result = result_def(MemRefType)
    alignment = opt_prop_def(IntegerAttr)
    assembly_format = "$source (`(` $size^ `)`)? attr-dict `:` type($source) `to` type($result)"

    def verify_(self) -> None:
        shape = shape_of(self.result.type)
        require(
            len(shape) == len(shape_of(self.source.type)) == 1,
            "memrefs with one axis",
            self.source.type,
            self.result.type,
        )
        check((self.size is None) != (shape[0] == DYNAMIC_INDEX), "needs a size just where its result's is dynamic")


class _Access(IRDLOperation):
    """Its syntax is written out, since large files are full of loads and stores."""

    STORES: ClassVar[bool] = False
    alignment = opt_prop_def(IntegerAttr)

    def verify_(self) -> None:
        count, rank = len(self.operands) - 1 - self.STORES, len(shape_of(self.operands[self.STORES].type))
        if self.STORES:
            check(count == rank, "store index operand count not equal to memref rank")
        check(count == rank, f"incorrect number of indices for load, expected {rank} but got {count}")
        _verify_alignment(self)

    def print(self, printer: Printer) -> None:
        operands, first = self.operands, 1 + self.STORES
        shown = {key: value for key, value in self.properties.items() if value}
        write(
            printer,
            " ",
            operands[:first],
            "[",
            operands[first:],
            "]",
            self.attributes | shown,
            " : ",
            operands[first - 1].type,
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_unresolved_operand() if cls.STORES else None
        if value:
            parser.parse_punctuation(",")
        buffer, indices = parser.parse_unresolved_operand(), clauses.parse_indices(parser)
        attributes = parser.parse_optional_attr_dict()
        properties = {key: attributes.pop(key) for key in ("alignment", "nontemporal") if key in attributes}
        type = clauses.parse_memref_type(parser)
        stored = [parser.resolve_operand(value, type.element_type)] if value else []
        return cls.create(
            operands=[*stored, parser.resolve_operand(buffer, type), *indices],
            result_types=[] if value else [type.element_type],
            properties=properties,
            attributes=attributes,
        )


@operation
class LoadOp(_Access, memref.LoadOp):
    """Reads an element."""


@operation
class StoreOp(_Access, memref.StoreOp):
    """Writes an element."""

    STORES: ClassVar[bool] = True


@operation
class AtomicRmwOp(memref.AtomicRMWOp):
    """Combines a value with an element in one step, and gives what was there before."""

    WORDS: ClassVar = {"kind": ATOMIC_KINDS}
    custom_directives = (Word,)
    assembly_format = (
        "custom<Word>($kind) $value `,` $memref `[` $indices `]` attr-dict `:` "
        "`(` type($value) `,` type($memref) `)` `->` type($result)"
    )

    def verify_(self) -> None:
        require_indices(self.memref, self.indices)
        verify_atomic_kind(self.kind, self.value.type)


@operation
class AtomicYieldOp(IRDLOperation):
    """Gives the new element of a `memref.generic_atomic_rmw`."""

    name = "memref.atomic_yield"
    value = operand_def()
    traits = lazy_traits_def(lambda: (IsTerminator(), Pure(), HasParent(GenericAtomicRmwOp)))
    assembly_format = "$value attr-dict `:` type($value)"


@operation
class GenericAtomicRmwOp(IRDLOperation):
    """Replaces an element, in one step, by what a region makes of it."""

    name = "memref.generic_atomic_rmw"
    T: ClassVar = VarConstraint("T", AnyAttr())
    memref = operand_def(MemRefType.constr(T))
    indices = var_operand_def(IndexType)
    result = result_def(T)
    body = region_def("single_block")
    traits = traits_def(SingleBlockImplicitTerminator(AtomicYieldOp), MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = "$memref `[` $indices `]` `:` type($memref) $body attr-dict"

    def verify_(self) -> None:
        require_indices(self.memref, self.indices)
        block = self.body.block
        yielded = block.last_op.operand_types if block.last_op else ()
        check(block.arg_types == yielded == self.result_types, "expected a region from one element to another")


@operation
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
        return cls.create(operands=[buffer, *indices], properties=clauses.prefetch_hints(write, locality, data))

    def verify_(self) -> None:
        rank = len(shape_of(self.memref.type))
        require(len(self.indices) == rank, f"{rank} indices", len(self.indices))
        require(0 <= self.localityHint.value.data <= 3, "a locality from 0 to 3", self.localityHint.value.data)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.memref, "[", self.indices, "]")
        clauses.write_prefetch_hints(printer, self)
        write(printer, self.attributes, " : ", self.memref.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        buffer, indices = parser.parse_unresolved_operand(), clauses.parse_indices(parser)
        return cls.create(
            properties=clauses.parse_prefetch_hints(parser),
            attributes=parser.parse_optional_attr_dict(),
            operands=[parser.resolve_operand(buffer, clauses.parse_memref_type(parser)), *indices],
        )


@operation
class CopyOp(memref.CopyOp):
    """Copies each element to another memref of the same shape."""

    source = operand_def(ANY_MEMREF)
    destination = operand_def(ANY_MEMREF)
    assembly_format = "$source `,` $destination attr-dict `:` type($source) `to` type($destination)"

    def verify_(self) -> None:
        source, target = cast(tuple[MemRefType, MemRefType], self.operand_types)
        check(source.element_type == target.element_type, "requires the same element type for all operands")
        if type(source) is type(target):
            check(
                may_equal(known(shape_of(source)), known(shape_of(target))), "requires the same shape for all operands"
            )


@operation
class DimOp(memref.DimOp):
    """The size of an axis."""

    assembly_format = "attr-dict $source `,` $index `:` type($source)"


@operation
class RankOp(memref.RankOp):
    """The number of axes."""

    source = operand_def(ANY_MEMREF)
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source)"


@operation
class GlobalOp(memref.GlobalOp):
    """A buffer that the whole module can reach, with its contents, `uninitialized`, or defined elsewhere."""

    sym_visibility = opt_prop_def(StringAttr)
    initial_value = opt_prop_def(UnitAttr | DenseIntOrFPElementsAttr)
    traits = traits_def(SymbolOpInterface())

    def verify_(self) -> None:
        check(DYNAMIC_INDEX not in self.type.get_shape(), f"type should be static shaped memref, but got '{self.type}'")
        if isinstance(value := self.initial_value, DenseIntOrFPElementsAttr):
            require(value.type == (expected := _tensor_like(self.type)), f"a value of type {expected}", value.type)
        _verify_alignment(self)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.sym_visibility}" if self.sym_visibility else "")
        printer.print_string(" constant " if self.constant else " ")
        printer.print_symbol_name(self.sym_name)
        write(printer, " : ", self.type, "" if self.initial_value is None else " = ")
        if isinstance(self.initial_value, DenseIntOrFPElementsAttr):
            print_dense(printer, self.initial_value)
        elif self.initial_value is not None:
            printer.print_string("uninitialized")
        printer.print_op_attributes(self.attributes | ({"alignment": self.alignment} if self.alignment else {}))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        if (visibility := parser.parse_optional_str_literal()) is not None:
            properties["sym_visibility"] = StringAttr(visibility)
        if parser.parse_optional_keyword("constant"):
            properties["constant"] = UnitAttr()
        properties["sym_name"] = parser.parse_symbol_name()
        properties["type"] = type = clauses.parse_memref_type(parser)
        if parser.parse_optional_punctuation("="):
            is_dense = parser.parse_keyword_in(("dense", "uninitialized")) == "dense"
            value = parser.parse_dense_int_or_fp_elements_attr(_tensor_like(type)) if is_dense else UnitAttr()
            properties["initial_value"] = value
        attributes = parser.parse_optional_attr_dict()
        if "alignment" in attributes:
            properties["alignment"] = attributes.pop("alignment")
        return cls.create(properties=properties, attributes=attributes)


def _tensor_like(type: MemRefType) -> TensorType[AnyDenseElement]:
    return TensorType(cast(AnyDenseElement, type.element_type), type.get_shape())


_ENDS_SCOPE = traits_def(IsTerminator(), Pure(), HasParent(memref.AllocaScopeOp))
MemRef = Dialect(
    "memref",
    [
        *(AllocOp, AllocaOp, ReallocOp, described(memref.DeallocOp, "Frees a buffer.")),
        described(memref.AllocaScopeOp, "Runs a region, and then frees what `memref.alloca` made in it."),
        described(
            memref.AllocaScopeReturnOp, "Ends a `memref.alloca_scope`, and gives its results.", traits=_ENDS_SCOPE
        ),
        *(LoadOp, StoreOp, AtomicRmwOp, GenericAtomicRmwOp, AtomicYieldOp, PrefetchOp, CopyOp),
        *(DimOp, RankOp),
        *(GlobalOp, described(memref.GetGlobalOp, "The buffer of a `memref.global`.", traits=traits_def(Pure()))),
        *VIEWS,
    ],
)
