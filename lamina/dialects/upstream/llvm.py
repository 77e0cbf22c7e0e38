"""`llvm`: the part of upstream's dialect that the emitter knows. It is xDSL's, less the ops that take no vectors."""

from typing import ClassVar, Self

from xdsl.dialects import llvm
from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, StringAttr, SymbolRefAttr, VectorType, i1, i32, i64
from xdsl.ir import Attribute, Dialect
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    ParsePropInAttrDict,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    opt_result_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from lamina.dialects.upstream.arith import FLOAT_PREDICATES, INTEGER_PREDICATES
from lamina.dialects.upstream.defining import (
    ComparisonOp,
    SelectionOp,
    define,
    define_cast,
    lanes_of,
    require,
    require_kind,
    with_element,
)

POINTER = llvm.LLVMPointerType()
DYNAMIC_OFFSET = DenseArrayBase.from_list(i32, [-(2**31)])
OVERFLOW_FLAGS = ("nsw", "nuw")  # from the lowest bit of `overflowFlags`
ATOMIC_OPERATIONS = ("xchg", "add", "sub", "_and", "nand", "_or", "_xor", "max", "min", "umax", "umin")
ORDERINGS = {"monotonic": 2, "acquire": 4, "release": 5, "acq_rel": 6, "seq_cst": 7}
INTEGER_OPS = ("add", "sub", "mul", "sdiv", "udiv", "srem", "urem", "and", "or", "xor", "shl", "lshr", "ashr")
FLOAT_OPS = ("fadd", "fsub", "fmul", "fdiv", "frem")
CASTS = {
    "sext": ("integer", "integer", "wider"),
    "zext": ("integer", "integer", "wider"),
    "trunc": ("integer", "integer", "narrower"),
    "fpext": ("float", "float", "wider"),
    "fptrunc": ("float", "float", "narrower"),
    "sitofp": ("integer", "float"),
    "uitofp": ("integer", "float"),
    "fptosi": ("float", "integer"),
    "fptoui": ("float", "integer"),
    "ptrtoint": ("llvm.ptr", "integer"),
}


class IntegerOp(IRDLOperation):
    T: ClassVar = VarConstraint("T", AnyAttr())
    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def(T)
    overflow_flags = opt_prop_def(IntegerAttr, prop_name="overflowFlags")
    traits = traits_def(Pure())

    @property
    def flags(self) -> list[str]:
        bits = self.overflow_flags.value.data if self.overflow_flags else 0
        return [flag for bit, flag in enumerate(OVERFLOW_FLAGS) if bits >> bit & 1]

    def verify_(self) -> None:
        require_kind(self.result.type, ("integer",))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_ssa_value)
        if self.flags:
            printer.print_string(f" overflow<{', '.join(self.flags)}>")
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.result.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        properties: dict[str, Attribute] = {}
        if parser.parse_optional_keyword("overflow"):
            flags = parser.parse_comma_separated_list(
                parser.Delimiter.ANGLE, lambda: parser.parse_keyword_in(OVERFLOW_FLAGS)
            )
            properties["overflowFlags"] = overflow_flags(*flags)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        resolved = parser.resolve_operands(operands, [type, type], parser.pos)
        return cls.create(operands=resolved, result_types=[type], properties=properties, attributes=attributes)


def overflow_flags(*flags: str) -> Attribute:
    return IntegerAttr(sum(1 << bit for bit, flag in enumerate(OVERFLOW_FLAGS) if flag in flags), i32)


class _ComparisonOp(ComparisonOp):
    fastmath = opt_prop_def(llvm.FastMathAttr, prop_name="fastmathFlags")

    def print(self, printer: Printer) -> None:
        printer.print_string(f' "{self.predicate_name}" ')
        printer.print_list(self.operands, printer.print_ssa_value)
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.lhs.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if (predicate := parser.parse_str_literal()) not in cls.PREDICATES:
            parser.raise_error(f"expected one of {', '.join(cls.PREDICATES)}, found {predicate}")
        operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        return cls.create(
            operands=parser.resolve_operands(operands, [type, type], parser.pos),
            result_types=[with_element(type, i1)],
            properties={"predicate": cls.predicate_named(predicate)},
            attributes=attributes,
        )


@irdl_op_definition
class SelectOp(SelectionOp):
    name = "llvm.select"
    fastmath = opt_prop_def(llvm.FastMathAttr, prop_name="fastmathFlags")
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$cond `,` $lhs `,` $rhs attr-dict `:` type($cond) `,` type($result)"


@irdl_op_definition
class PoisonOp(IRDLOperation):
    """A value that nothing may depend on."""

    name = "llvm.mlir.poison"
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"


@irdl_op_definition
class ExtractElementOp(IRDLOperation):
    name = "llvm.extractelement"
    T: ClassVar = VarConstraint("T", AnyAttr())
    vector = operand_def(VectorType.constr(T))
    position = operand_def()
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = "$vector `[` $position `:` type($position) `]` attr-dict `:` type($vector)"


@irdl_op_definition
class GetElementPtrOp(IRDLOperation):
    """The address of element `index` from `base`. A vector of indices gives a vector of addresses."""

    name = "llvm.getelementptr"
    base = operand_def(llvm.LLVMPointerType)
    index = operand_def()
    result = result_def()
    elem_type = prop_def()
    offsets = prop_def(DenseArrayBase, prop_name="rawConstantIndices", default_value=DYNAMIC_OFFSET)
    no_wrap = prop_def(IntegerAttr, prop_name="noWrapFlags", default_value=IntegerAttr(0, i32))
    irdl_options = (ParsePropInAttrDict(),)
    traits = traits_def(Pure())
    assembly_format = "$base `[` $index `]` attr-dict `:` functional-type(operands, results) `,` $elem_type"

    def verify_(self) -> None:
        require_kind(self.index.type, ("integer",))
        require_kind(self.result.type, ("llvm.ptr",))
        require(lanes_of(self.index.type) == lanes_of(self.result.type), "an address an index", self.result.type)


@irdl_op_definition
class AtomicRmwOp(IRDLOperation):
    """Combines `value` with what is at `address` in one step, and gives what was there before."""

    name = "llvm.atomicrmw"
    T: ClassVar = VarConstraint("T", AnyAttr())
    address = operand_def(llvm.LLVMPointerType)
    value = operand_def(T)
    result = result_def(T)
    bin_op = prop_def(IntegerAttr)
    ordering = prop_def(IntegerAttr)

    @property
    def operation_name(self) -> str:
        return ATOMIC_OPERATIONS[self.bin_op.value.data]

    def verify_(self) -> None:
        require(0 <= self.bin_op.value.data < len(ATOMIC_OPERATIONS), "an integer operation", self.bin_op)
        require(self.ordering.value.data in ORDERINGS.values(), "an atomic ordering", self.ordering)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.operation_name} ")
        printer.print_list(self.operands, printer.print_ssa_value)
        printer.print_string(f" {ordering_name(self.ordering)}")
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.address.type}, {self.value.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operation = ATOMIC_OPERATIONS.index(parser.parse_keyword_in(ATOMIC_OPERATIONS))
        operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        ordering = ORDERINGS[parser.parse_keyword_in(ORDERINGS)]
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        return cls.create(
            operands=parser.resolve_operands(operands, types, parser.pos),
            result_types=types[-1:],
            properties={"bin_op": IntegerAttr(operation, i64), "ordering": IntegerAttr(ordering, i64)},
            attributes=attributes,
        )


def ordering_name(ordering: IntegerAttr) -> str | None:
    """`None` for an access that is not atomic."""
    return next((name for name, number in ORDERINGS.items() if number == ordering.value.data), None)


class _CallOp(IRDLOperation):
    arguments = var_operand_def()
    result = opt_result_def()

    def __post_init__(self) -> None:
        # Upstream's generic form spells out these defaults.
        for unused in ("operandSegmentSizes", "op_bundle_sizes", "CConv", "TailCallKind", "fastmathFlags"):
            self.properties.pop(unused, None)
        super().__post_init__()


@irdl_op_definition
class CallIntrinsicOp(_CallOp):
    """Calls an LLVM intrinsic. An overloaded one's name may lack its types."""

    name = "llvm.call_intrinsic"
    intrin = prop_def(StringAttr)
    assembly_format = "$intrin `(` $arguments `)` attr-dict `:` functional-type($arguments, results)"


@irdl_op_definition
class CallOp(_CallOp):
    """Calls `callee`, or without one the function that the first argument points to."""

    name = "llvm.call"
    callee = opt_prop_def(SymbolRefAttr)

    def verify_(self) -> None:
        require(self.callee is not None or self.operand_types[:1] == (POINTER,), "something to call", "nothing")

    def print(self, printer: Printer) -> None:
        arguments = self.arguments if self.callee else self.arguments[1:]
        printer.print_string(f" {self.callee or ''}")
        if not self.callee:
            printer.print_ssa_value(self.arguments[0])
        printer.print_operands(arguments)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : " if self.callee else f" : {POINTER}, ")
        printer.print_function_type([argument.type for argument in arguments], self.result_types)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        callee = parser.parse_optional_symbol_name()
        pointer = [] if callee else [parser.parse_unresolved_operand()]
        operands = [*pointer, *parser.parse_op_args_list()]
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        pointer_type = [parser.parse_type() for _ in pointer]
        if pointer:
            parser.parse_punctuation(",")
        type = parser.parse_function_type()
        return cls.create(
            operands=parser.resolve_operands(operands, [*pointer_type, *type.inputs], parser.pos),
            result_types=type.outputs.data,
            properties={"callee": SymbolRefAttr(callee)} if callee else {},
            attributes=attributes,
        )


_STOCK = (
    *FLOAT_OPS,
    *("fneg", "bitcast", "shufflevector", "insertelement", "alloca", "load", "store", "br", "cond_br", "return"),
    *("func", "mlir.global", "mlir.addressof", "mlir.constant", "mlir.zero"),
)

LLVM = Dialect(
    "llvm",
    [
        *(op for op in llvm.LLVM.operations if op.name.removeprefix("llvm.") in _STOCK),
        *(define(f"llvm.{name}", IntegerOp) for name in INTEGER_OPS),
        *(define_cast(f"llvm.{name}", *rule) for name, rule in CASTS.items()),
        define("llvm.icmp", _ComparisonOp, PREDICATES=INTEGER_PREDICATES, KINDS=("integer", "llvm.ptr")),
        define("llvm.fcmp", _ComparisonOp, PREDICATES=FLOAT_PREDICATES, KINDS=("float",)),
        *(SelectOp, PoisonOp, ExtractElementOp, GetElementPtrOp, AtomicRmwOp, CallOp, CallIntrinsicOp),
    ],
    list(llvm.LLVM.attributes),
)
