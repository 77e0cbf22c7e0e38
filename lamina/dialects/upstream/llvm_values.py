"""The `llvm` ops that compute values: arithmetic, casts, vectors and aggregates."""

from typing import Any, ClassVar

from xdsl.dialects import llvm
from xdsl.dialects.builtin import I64, DenseArrayBase, IntegerAttr, UnitAttr, VectorType, i32
from xdsl.ir import Attribute, Operation
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    base,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import NoMemoryEffect, Pure

from lamina.dialects.syntax import write
from lamina.dialects.upstream import clauses
from lamina.dialects.upstream.defining import Derived, check, define, described, operation
from lamina.dialects.upstream.elementwise import (
    FLOAT_PREDICATES,
    INTEGER_PREDICATES,
    CastOp,
    ComparisonOp,
    ElementwiseOp,
    SameTypeOp,
    SelectionOp,
    cast_rule,
)

NO_FASTMATH = llvm.FastMathAttr(None)
OVERFLOW_FLAGS = ("nsw", "nuw")  # from the lowest bit of `overflowFlags`
_PROMISES = {"exact": "isExact", "disjoint": "isDisjoint", "nneg": "nonNeg"}
_INTEGER_OPS = {
    "add": "The sum, which wraps.",
    "sub": "The difference, which wraps.",
    "mul": "The product, which wraps.",
    "sdiv": "The signed quotient.",
    "udiv": "The unsigned quotient.",
    "srem": "The signed remainder.",
    "urem": "The unsigned remainder.",
    "and": "The bits that both have.",
    "or": "The bits that either has.",
    "xor": "The bits that just one has.",
    "shl": "Shifts left.",
    "lshr": "Shifts right, and fills with zeros.",
    "ashr": "Shifts right, and repeats the sign.",
}
FLOAT_OPS = {
    "fadd": "The sum.",
    "fsub": "The difference.",
    "fmul": "The product.",
    "fdiv": "The quotient.",
    "frem": "The remainder, with the sign of the dividend.",
}
CASTS = {
    "sext": ("Widens an integer, and repeats its sign.", "integer", "integer", "wider"),
    "zext": ("Widens an integer with zeros.", "integer", "integer", "wider"),
    "trunc": ("An integer's low bits.", "integer", "integer", "narrower"),
    "fpext": ("Widens a float.", "float", "float", "wider"),
    "fptrunc": ("Rounds to a narrower float.", "float", "float", "narrower"),
    "sitofp": ("The float nearest to a signed integer.", "integer", "float"),
    "uitofp": ("The float nearest to an unsigned integer.", "integer", "float"),
    "fptosi": ("Rounds toward zero, to a signed integer.", "float", "integer"),
    "fptoui": ("Rounds toward zero, to an unsigned integer.", "float", "integer"),
    "ptrtoint": ("An address as an integer.", "llvm.ptr", "integer"),
    "inttoptr": ("An integer as an address.", "integer", "llvm.ptr"),
    "addrspacecast": ("An address in another address space.", "llvm.ptr", "llvm.ptr"),
}


def overflow_flags(*flags: str) -> Attribute:
    return IntegerAttr(sum(1 << bit for bit, flag in enumerate(OVERFLOW_FLAGS) if flag in flags), i32)


class _Flagged(ElementwiseOp):
    """Has `llvm`'s flags: a promise before its operands, `overflow<...>` after them, and fast math as an attribute."""

    overflow_flags = opt_prop_def(IntegerAttr, prop_name="overflowFlags")
    fastmath = opt_prop_def(llvm.FastMathAttr, prop_name="fastmathFlags")
    is_exact = opt_prop_def(UnitAttr, prop_name="isExact")
    is_disjoint = opt_prop_def(UnitAttr, prop_name="isDisjoint")
    is_non_negative = opt_prop_def(UnitAttr, prop_name="nonNeg")

    @property
    def flags(self) -> list[str]:
        bits = self.overflow_flags.value.data if self.overflow_flags else 0
        return [flag for bit, flag in enumerate(OVERFLOW_FLAGS) if bits >> bit & 1]

    def print_operands(self, printer: Printer) -> None:
        promises = "".join(f" {word}" for word, key in _PROMISES.items() if key in self.properties)
        overflow = f" overflow<{', '.join(flags)}>" if (flags := self.flags) else ""
        shown = {"fastmathFlags": self.fastmath} if self.fastmath and self.fastmath.data else {}
        write(printer, f"{promises} ", self.operands, overflow, self.attributes | shown, " : ")

    @classmethod
    def parse_operands(
        cls, parser: Parser
    ) -> tuple[list[UnresolvedOperand], dict[str, Attribute], dict[str, Attribute]]:
        word = parser.parse_optional_keyword_in(_PROMISES)
        properties: dict[str, Attribute] = {_PROMISES[word]: UnitAttr()} if word else {}
        operands = parser.parse_comma_separated_list(clauses.BARE, parser.parse_unresolved_operand)
        if parser.parse_optional_keyword("overflow"):
            words = (*OVERFLOW_FLAGS, "none")
            flags = parser.parse_comma_separated_list(parser.Delimiter.ANGLE, lambda: parser.parse_keyword_in(words))
            properties["overflowFlags"] = overflow_flags(*flags)
        attributes = parser.parse_optional_attr_dict()
        if "fastmathFlags" in attributes:
            properties["fastmathFlags"] = attributes.pop("fastmathFlags")
        if len(operands) != (count := len(cls.get_irdl_definition().operands)):
            parser.raise_error(f"expected {count} operands, found {len(operands)}", operands[0].span)
        parser.parse_punctuation(":")
        return operands, properties, attributes


class IntegerOp(_Flagged, SameTypeOp):
    KINDS: ClassVar = ("integer",)
    lhs = operand_def()
    rhs = operand_def()
    result = result_def()


@operation
class SelectOp(_Flagged, SelectionOp):
    """One of two values, as a whole under a scalar condition and lane by lane under a vector."""

    name = "llvm.select"
    assembly_format = "$cond `,` $lhs `,` $rhs attr-dict `:` type($cond) `,` type($result)"
    fastmath = opt_prop_def(llvm.FastMathAttr, prop_name="fastmathFlags", default_value=NO_FASTMATH)


class _Nullary(IRDLOperation):
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"


@operation
class ConstantOp(llvm.ConstantOp):
    """A number, or a vector or array of them."""

    value = prop_def()
    traits = traits_def(Pure())
    assembly_format = "`(` $value `)` attr-dict `:` type($result)"


@operation
class FreezeOp(IRDLOperation):
    """The value, or some fixed one in the place of poison."""

    name = "llvm.freeze"
    T: ClassVar = VarConstraint("T", AnyAttr())
    value = operand_def(T)
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = "$value attr-dict `:` type($value)"


@operation
class ExtractElementOp(IRDLOperation):
    """A lane."""

    name = "llvm.extractelement"
    T: ClassVar = VarConstraint("T", AnyAttr())
    vector = operand_def(VectorType.constr(T))
    position = operand_def()
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = "$vector `[` $position `:` type($position) `]` attr-dict `:` type($vector)"


def _member(type: Attribute, position: Any) -> Attribute:
    for index in position.get_values():
        if isinstance(type, llvm.LLVMArrayType):
            check(0 <= index < type.size.data, f"position out of bounds: {index}")
            type = type.type
        else:
            members: list[Attribute] = list(type.types) if isinstance(type, llvm.LLVMStructType) else []
            check(0 <= index < len(members), f"position out of bounds: {index}")
            type = members[int(index)]
    return type


class _Aggregate(IRDLOperation):
    T: ClassVar = VarConstraint("T", AnyAttr())
    MEMBER: ClassVar = Derived(_member, ("T", "POSITION"))
    position = prop_def(VarConstraint("POSITION", base(DenseArrayBase[I64])))
    traits = traits_def(Pure())

    def verify_(self) -> None:
        member = self.operands[1].type if len(self.operands) > 1 else self.results[0].type
        check(
            member == _member(self.operands[0].type, self.position),
            f"type mismatch: '{member}' is not at this position",
        )


@operation
class ExtractValueOp(_Aggregate):
    """A member of a struct or an array."""

    name = "llvm.extractvalue"
    container = operand_def(_Aggregate.T)
    result = result_def(_Aggregate.MEMBER)
    assembly_format = "$container `` $position attr-dict `:` type($container)"


@operation
class InsertValueOp(_Aggregate):
    """A struct or an array, with a member replaced."""

    name = "llvm.insertvalue"
    container = operand_def(_Aggregate.T)
    value = operand_def(_Aggregate.MEMBER)
    result = result_def(_Aggregate.T)
    assembly_format = "$value `,` $container `` $position attr-dict `:` type($container)"


def _integer_op(name: str, doc: str) -> type[Operation]:
    return define(
        f"llvm.{name}", doc, IntegerOp, traits=traits_def(NoMemoryEffect() if name[1:] in ("div", "rem") else Pure())
    )


_STOCK = {op.name.removeprefix("llvm."): op for op in llvm.LLVM.operations}
VALUES: list[type[Operation]] = [
    ConstantOp,
    described(llvm.ZeroOp, "The value of a type with all bits zero."),
    define("llvm.mlir.poison", "A value that nothing may depend on.", _Nullary),
    define("llvm.mlir.undef", "Any value of a type.", _Nullary),
    *(_integer_op(name, doc) for name, doc in _INTEGER_OPS.items()),
    *(described(_STOCK[name], doc) for name, doc in FLOAT_OPS.items()),
    described(llvm.FNegOp, "The value with its sign flipped."),
    *(define(f"llvm.{name}", doc, _Flagged, CastOp, **cast_rule(*rule)) for name, (doc, *rule) in CASTS.items()),
    described(llvm.BitcastOp, "The same bits, as another type."),
    define(
        "llvm.icmp",
        "Compares integers or addresses.",
        _Flagged,
        ComparisonOp,
        PREDICATES=INTEGER_PREDICATES,
        KINDS=("integer", "llvm.ptr"),
    ),
    define("llvm.fcmp", "Compares floats.", _Flagged, ComparisonOp, PREDICATES=FLOAT_PREDICATES, KINDS=("float",)),
    *(SelectOp, FreezeOp, ExtractElementOp, described(llvm.InsertElementOp, "A vector, with a lane replaced.")),
    *(described(llvm.ShuffleVectorOp, "Picks lanes from two vectors."), ExtractValueOp, InsertValueOp),
]
