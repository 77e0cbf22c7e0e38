"""The `llvm.intr` ops that upstream's conversions make. Each means what LLVM's intrinsic of the same name does."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects import llvm
from xdsl.dialects.builtin import I32, ArrayAttr, DenseArrayBase, IntegerAttr, StringAttr, VectorType, i1
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from lamina.dialects.syntax import write
from lamina.dialects.upstream import clauses
from lamina.dialects.upstream.defining import check, define, operation, segment_sizes
from lamina.dialects.upstream.llvm_values import NO_FASTMATH

# By the number of operands.
_FUNCTIONS = {
    1: "acos asin atan bitreverse bswap ceil cos cosh ctpop exp exp10 exp2 fabs floor log log10 log2 nearbyint rint "
    "round roundeven sin sincos sinh sqrt tan tanh trunc "
    "vector.reduce.fmax vector.reduce.fmaximum vector.reduce.fmin vector.reduce.fminimum",
    2: "atan2 copysign maximum maxnum minimum minnum pow powi smax smin umax umin sadd.sat ssub.sat uadd.sat usub.sat",
    3: "fma fmuladd fshl fshr",
}
# Upstream has only the generic form for these.
_GENERIC_FUNCTIONS = {
    1: "abs ctlz cttz is.fpclass vector.deinterleave2 "
    + " ".join(f"vector.reduce.{kind}" for kind in ("add", "and", "mul", "or", "smax", "smin", "umax", "umin", "xor")),
    2: "vector.interleave2 vector.reduce.fadd vector.reduce.fmul "
    + " ".join(f"{sign}{kind}.with.overflow" for sign in "su" for kind in ("add", "sub", "mul")),
    0: "vscale",
}
_GENERIC_EFFECTS = {0: "trap", 1: "prefetch", 3: "masked.compressstore masked.expandload memcpy memmove memset"}


class _Intrinsic(IRDLOperation):
    ARITY: ClassVar[int]
    arguments = var_operand_def()
    res = var_result_def()
    alignment = opt_prop_def()
    bit = opt_prop_def()
    cache = opt_prop_def()
    hint = opt_prop_def()
    rw = opt_prop_def()
    is_int_min_poison = opt_prop_def()
    is_zero_poison = opt_prop_def()
    isVolatile = opt_prop_def()
    fastmathFlags = opt_prop_def(llvm.FastMathAttr, default_value=NO_FASTMATH)

    def verify_(self) -> None:
        check(len(self.operands) == self.ARITY, f"expected {self.ARITY} operands, but found {len(self.operands)}")


class _Function(_Intrinsic):
    traits = traits_def(Pure())


class _MaskedRead(IRDLOperation):
    arguments = var_operand_def()
    result = result_def(VectorType)
    alignment = prop_def(IntegerAttr[I32])
    assembly_format = "$arguments attr-dict `:` functional-type($arguments, $result)"


class _MaskedWrite(IRDLOperation):
    value = operand_def(VectorType)
    address = operand_def()
    mask = operand_def(VectorType)
    alignment = prop_def(IntegerAttr[I32])
    assembly_format = "$value `,` $address `,` $mask attr-dict `:` type($value) `,` type($mask) `into` type($address)"


class _Source(IRDLOperation):
    result = result_def()
    assembly_format = "attr-dict `:` type($result)"


class _Sink(IRDLOperation):
    value = operand_def()
    assembly_format = "$value attr-dict `:` type($value)"


@operation
class AssumeOp(IRDLOperation):
    """LLVM's `llvm.assume`."""

    name = "llvm.intr.assume"
    condition = operand_def(i1)
    bundled = var_operand_def()
    op_bundle_sizes = prop_def(DenseArrayBase[I32])
    op_bundle_tags = opt_prop_def(ArrayAttr[StringAttr])

    def verify_(self) -> None:
        sizes = self.op_bundle_sizes.get_values()
        fits = sum(sizes) == len(self.bundled) and len(sizes) == len(self.op_bundle_tags or ())
        check(fits, "expected a tag and a size for each bundle of operands")

    def print(self, printer: Printer) -> None:
        remaining = iter(self.bundled)

        def write_bundle(bundle: tuple[StringAttr, int]) -> None:
            printer.print_attribute(bundle[0])
            clauses.write_typed_values(printer, [next(remaining) for _ in range(bundle[1])])

        write(printer, " ", self.condition)
        if self.op_bundle_tags:
            with printer.delimited(" [", "]"):
                printer.print_list(
                    zip(self.op_bundle_tags, self.op_bundle_sizes.get_values(), strict=True), write_bundle
                )
        write(printer, " : i1", self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_bundle() -> tuple[StringAttr, Sequence[SSAValue]]:
            return StringAttr(parser.parse_str_literal()), clauses.parse_typed_values(parser)

        condition = parser.parse_operand(i1)
        bundles = parser.parse_optional_comma_separated_list(clauses.SQUARE, parse_bundle) or []
        parser.parse_punctuation(":")
        parser.parse_keyword("i1")
        properties: dict[str, Attribute] = {"op_bundle_sizes": segment_sizes(*(len(values) for _, values in bundles))}
        if bundles:
            properties["op_bundle_tags"] = ArrayAttr(tag for tag, _ in bundles)
        operands = [condition, *(value for _, values in bundles for value in values)]
        return cls.create(operands=operands, properties=properties, attributes=parser.parse_optional_attr_dict())


def _intrinsic(name: str, family: type[Operation], **fields: object) -> type[Operation]:
    return define(f"llvm.intr.{name}", f"LLVM's `llvm.{name}`.", family, **fields)


def _family(family: type[Operation], table: dict[int, str], **fields: object) -> list[type[Operation]]:
    return [_intrinsic(name, family, ARITY=arity, **fields) for arity, names in table.items() for name in names.split()]


INTRINSICS: list[type[Operation]] = [
    *_family(
        _Function, _FUNCTIONS, assembly_format="`(` $arguments `)` attr-dict `:` functional-type($arguments, $res)"
    ),
    *_family(_Function, _GENERIC_FUNCTIONS),
    *_family(_Intrinsic, _GENERIC_EFFECTS),
    *(_intrinsic(name, _MaskedRead) for name in ("masked.load", "masked.gather")),
    *(_intrinsic(name, _MaskedWrite) for name in ("masked.store", "masked.scatter")),
    *(_intrinsic(name, _Source) for name in ("stacksave", "stepvector")),
    *(_intrinsic(name, _Sink) for name in ("stackrestore", "lifetime.start", "lifetime.end")),
    AssumeOp,
]
