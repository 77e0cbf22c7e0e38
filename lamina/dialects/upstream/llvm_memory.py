"""The `llvm` ops on addresses and what lies at them."""

from typing import ClassVar, Self

from xdsl.dialects import llvm
from xdsl.dialects.builtin import I32, DenseArrayBase, IntegerAttr, UnitAttr, i1, i32, i64
from xdsl.ir import Attribute, Operation
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import Pure

from lamina.dialects.syntax import write
from lamina.dialects.upstream import clauses
from lamina.dialects.upstream.defining import Derived, check, described, lanes_of, operation, require, require_kind
from lamina.dialects.upstream.keywords import Word

ATOMIC_OPERATIONS = (
    *(
        "xchg",
        "add",
        "sub",
        "_and",
        "nand",
        "_or",
        "_xor",
        "max",
        "min",
        "umax",
        "umin",
        "fadd",
        "fsub",
        "fmax",
        "fmin",
    ),
    *("uinc_wrap", "udec_wrap", "usub_cond", "usub_sat", "fmaximum", "fminimum"),
)
ORDERINGS = {"unordered": 1, "monotonic": 2, "acquire": 4, "release": 5, "acq_rel": 6, "seq_cst": 7}
_ORDERING_WORDS = tuple(next((word for word, known in ORDERINGS.items() if known == number), "") for number in range(8))
_DYNAMIC = -(2**31)
DYNAMIC_OFFSET = DenseArrayBase.from_list(i32, [_DYNAMIC])
_NO_WRAP = {"inbounds": 3, "nusw": 2, "nuw": 4}  # bits of `noWrapFlags`
_NOT_ATOMIC = IntegerAttr(0, i64)
_VOLATILE = "(`volatile` $volatile_^)?"
_ATOMIC = "(`atomic` custom<Word>($ordering)^)?"


def ordering_name(ordering: IntegerAttr) -> str | None:
    """`None` for an access that is not atomic."""
    return next((name for name, number in ORDERINGS.items() if number == ordering.value.data), None)


@operation
class GetElementPtrOp(IRDLOperation):
    """The address of an element, or of a member of one. A vector of indices gives a vector of addresses."""

    name = "llvm.getelementptr"
    base = operand_def()
    indices = var_operand_def()
    result = result_def()
    elem_type = prop_def()
    offsets = prop_def(DenseArrayBase[I32], prop_name="rawConstantIndices", default_value=DYNAMIC_OFFSET)
    no_wrap = prop_def(IntegerAttr, prop_name="noWrapFlags", default_value=IntegerAttr(0, i32))
    traits = traits_def(Pure())

    def verify_(self) -> None:
        count = self.offsets.get_values().count(_DYNAMIC)
        require(len(self.indices) == count, f"{count} dynamic indices", len(self.indices))
        require_kind(self.base.type, ("llvm.ptr",))
        require_kind(self.result.type, ("llvm.ptr",), "result #0")
        for index in self.indices:
            require_kind(index.type, ("integer",), "an index")
        lanes = {lanes_of(type) for type in self.operand_types} - {None} or {None}
        require(lanes == {lanes_of(self.result.type)}, "an address an index", self.result.type)

    def print(self, printer: Printer) -> None:
        bits, dynamic = self.no_wrap.value.data, iter(self.indices)
        words = [word for word, mask in _NO_WRAP.items() if bits & mask == mask and not (word == "nusw" and bits & 1)]
        write(printer, f" {'|'.join(words)} " if words else " ", self.base)
        with printer.in_square_brackets():
            printer.print_list(
                self.offsets.get_values(), lambda n: write(printer, next(dynamic) if n == _DYNAMIC else str(n))
            )
        write(printer, self.attributes, " : ")
        printer.print_function_type(self.operand_types, self.result_types)
        write(printer, ", ", self.elem_type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_index() -> UnresolvedOperand | int:
            return parser.parse_optional_unresolved_operand() or parser.parse_integer()

        bits = 0
        while word := parser.parse_optional_keyword_in(_NO_WRAP):
            bits |= _NO_WRAP[word]
            parser.parse_optional_punctuation("|")
        base, indices = (
            parser.parse_unresolved_operand(),
            parser.parse_comma_separated_list(clauses.SQUARE, parse_index),
        )
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        parser.parse_punctuation(",")
        operands = [base, *(index for index in indices if not isinstance(index, int))]
        offsets = DenseArrayBase.from_list(i32, [index if isinstance(index, int) else _DYNAMIC for index in indices])
        return cls.create(
            operands=parser.resolve_operands(operands, type.inputs.data, parser.pos),
            result_types=type.outputs.data,
            properties={
                "elem_type": parser.parse_type(),
                "rawConstantIndices": offsets,
                "noWrapFlags": IntegerAttr(bits, i32),
            },
            attributes=attributes,
        )


class _Access(IRDLOperation):
    WORDS: ClassVar = {"bin_op": ATOMIC_OPERATIONS} | dict.fromkeys(
        ("ordering", "success_ordering", "failure_ordering"), _ORDERING_WORDS
    )
    alignment = opt_prop_def(IntegerAttr)
    volatile_ = opt_prop_def(UnitAttr)
    custom_directives = (Word,)

    def verify_(self) -> None:
        for key, words in self.WORDS.items():
            if isinstance(held := self.properties.get(key), IntegerAttr):
                number = held.value.data
                is_plain = number == 0 and isinstance(self, LoadOp | StoreOp)
                check(is_plain or (0 <= number < len(words) and bool(words[number])), f"has an unknown {key}: {number}")


@operation
class LoadOp(_Access, llvm.LoadOp):
    """Reads what lies at an address."""

    assembly_format = f"{_VOLATILE} $ptr {_ATOMIC} attr-dict `:` type($ptr) `->` type($dereferenced_value)"


@operation
class StoreOp(_Access, llvm.StoreOp):
    """Writes a value at an address."""

    ordering = opt_prop_def(IntegerAttr, default_value=_NOT_ATOMIC)
    assembly_format = f"{_VOLATILE} $value `,` $ptr {_ATOMIC} attr-dict `:` type($value) `,` type($ptr)"


@operation
class AtomicRmwOp(_Access):
    """Combines `value` with what is at `address` in one step, and gives what was there before."""

    name = "llvm.atomicrmw"
    T: ClassVar = VarConstraint("T", AnyAttr())
    address = operand_def(llvm.LLVMPointerType)
    value = operand_def(T)
    result = result_def(T)
    bin_op = prop_def(IntegerAttr)
    ordering = prop_def(IntegerAttr)
    assembly_format = (
        f"{_VOLATILE} custom<Word>($bin_op) $address `,` $value custom<Word>($ordering) attr-dict `:` "
        "type($address) `,` type($value)"
    )

    @property
    def operation_name(self) -> str:
        return ATOMIC_OPERATIONS[self.bin_op.value.data]


def _with_success(type: Attribute) -> Attribute:
    return llvm.LLVMStructType.from_type_list([type, i1])


@operation
class CmpxchgOp(_Access):
    """Writes `value` if `expected` is at `address`, in one step. Gives what was there, and whether it wrote."""

    name = "llvm.cmpxchg"
    T: ClassVar = VarConstraint("T", AnyAttr())
    address = operand_def(llvm.LLVMPointerType)
    expected = operand_def(T)
    value = operand_def(T)
    result = result_def(Derived(_with_success))
    success_ordering = prop_def(IntegerAttr)
    failure_ordering = prop_def(IntegerAttr)
    assembly_format = (
        f"{_VOLATILE} $address `,` $expected `,` $value custom<Word>($success_ordering) "
        "custom<Word>($failure_ordering) attr-dict `:` type($address) `,` type($value)"
    )


@operation
class GlobalOp(llvm.GlobalOp):
    """A variable or constant of the whole module. A region may compute its value."""

    def __post_init__(self) -> None:
        if not self.visibility_:  # which xDSL would print where upstream refuses it
            self.properties.pop("visibility_", None)
        super().__post_init__()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        try:
            op = super().parse(parser)
        except AssertionError:  # which is how xDSL checks them
            parser.raise_error("expected attributes of the kinds that a global has, such as an integer `addr_space`")
        assert isinstance(op, cls)
        if region := parser.parse_optional_region():
            region.move_blocks(op.body)
        return op


MEMORY: list[type[Operation]] = [
    *(GlobalOp, described(llvm.AddressOfOp, "The address of a global or a function.")),
    described(llvm.AllocaOp, "Room for some elements, until the function returns."),
    *(GetElementPtrOp, LoadOp, StoreOp, AtomicRmwOp, CmpxchgOp),
]
