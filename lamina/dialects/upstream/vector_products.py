"""The `vector` ops that combine lanes: reductions, scans and products."""

from typing import Any, ClassVar, Self, cast

from xdsl.dialects import vector
from xdsl.dialects.builtin import (
    I64,
    AffineMapAttr,
    ArrayAttr,
    BoolAttr,
    DenseArrayBase,
    IntegerAttr,
    StringAttr,
    VectorType,
)
from xdsl.dialects.utils import EnumAttribute
from xdsl.dialects.vector import CombiningKindAttr, CombiningKindFlag
from xdsl.ir import Attribute, Operation
from xdsl.ir.affine import AffineDimExpr
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    irdl_attr_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.str_enum import StrEnum

from lamina.dialects.syntax import write
from lamina.dialects.upstream import clauses
from lamina.dialects.upstream.defining import check, element_of, kind_of, operation, require, shape_of


def combining_kind(name: str) -> CombiningKindAttr:
    """The `kind` of a `vector.reduction`, such as `add` or `minsi`."""
    return CombiningKindAttr(CombiningKindFlag(name))


class AngledEnum(Attribute):
    """An enumeration that is written `#vector.name<word>`."""

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{cast(Any, self).data}>")

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Any:
        with parser.in_angle_brackets():
            return parser.parse_str_enum(cast(Any, cls).enum_type)


class Iterator(StrEnum):
    PARALLEL = "parallel"
    REDUCTION = "reduction"


@irdl_attr_definition
class IteratorAttr(AngledEnum, EnumAttribute[Iterator]):
    """Whether an axis of a `vector.contract` is `parallel` or a `reduction`."""

    name = "vector.iterator_type"


class _Combining(IRDLOperation):
    traits = traits_def(Pure())

    def verify_(self) -> None:
        kind, type = cast(CombiningKindAttr, self.properties["kind"]).data, element_of(self.results[0].type)
        suits = kind in ("add", "mul") or kind.endswith("f") == (kind_of(type) == "float")
        check(suits, f"unsupported reduction type '{type}' for kind '{kind}'")


@operation
class ReductionOp(_Combining, vector.ReductionOp):
    """Combines the lanes of a vector with one axis, and perhaps one more value."""

    def verify_(self) -> None:
        super().verify_()
        check((rank := len(shape_of(self.vector.type))) <= 1, f"unsupported reduction rank: {rank}")


@operation
class MultiReductionOp(_Combining):
    """Combines the lanes along some axes, into an accumulator that has the others."""

    name = "vector.multi_reduction"
    T: ClassVar = VarConstraint("T", AnyAttr())
    source = operand_def(VectorType)
    acc = operand_def(T)
    dest = result_def(T)
    kind = prop_def(CombiningKindAttr)
    reduction_dims = prop_def(DenseArrayBase[I64])
    assembly_format = "$kind `,` $source `,` $acc attr-dict $reduction_dims `:` type($source) `to` type($dest)"

    def verify_(self) -> None:
        super().verify_()
        shape, reduced = shape_of(self.source.type), self.reduction_dims.get_values()
        kept = tuple(size for axis, size in enumerate(shape) if axis not in reduced)
        fits = len(kept) + len(reduced) == len(shape) and shape_of(self.dest.type) == kept
        fits &= element_of(self.dest.type) == element_of(self.source.type)
        check(fits, f"destination type '{self.dest.type}' is incompatible with source type '{self.source.type}'")


@operation
class ScanOp(_Combining):
    """The running combination of the lanes along an axis, and its last value."""

    name = "vector.scan"
    T: ClassVar = VarConstraint("T", AnyAttr())
    U: ClassVar = VarConstraint("U", AnyAttr())
    source = operand_def(T)
    initial_value = operand_def(U)
    dest = result_def(T)
    accumulated_value = result_def(U)
    kind = prop_def(CombiningKindAttr)
    reduction_dim = prop_def(IntegerAttr[I64])
    inclusive = prop_def(BoolAttr)
    assembly_format = "$kind `,` $source `,` $initial_value attr-dict `:` type($source) `,` type($initial_value)"

    def verify_(self) -> None:
        super().verify_()
        shape, axis = shape_of(self.source.type), self.reduction_dim.value.data
        fits = 0 <= axis < len(shape) and shape_of(self.initial_value.type) == shape[:axis] + shape[axis + 1 :]
        check(fits, "incompatible input/initial value shapes")


def _outer_type(lhs: VectorType, rhs: Attribute) -> Attribute:
    sides = [lhs, cast(VectorType, rhs)] if isinstance(rhs, VectorType) else [lhs]
    scalable = ArrayAttr(flag for side in sides for flag in side.scalable_dims)
    return VectorType(lhs.element_type, [size for side in sides for size in side.get_shape()], scalable)


@operation
class OuterProductOp(_Combining):
    """The product of each lane with each of another vector, or with a scalar, perhaps combined with an accumulator."""

    name = "vector.outerproduct"
    T: ClassVar = VarConstraint("T", AnyAttr())
    lhs = operand_def(VectorType)
    rhs = operand_def()
    acc = opt_operand_def(T)
    result = result_def(T)
    kind = prop_def(CombiningKindAttr, default_value=combining_kind("add"))

    def verify_(self) -> None:
        super().verify_()
        lhs, rhs = cast(VectorType, self.lhs.type), self.rhs.type
        fits = lhs.get_num_dims() == 1 and len(shape_of(rhs)) <= 1 and element_of(rhs) == lhs.element_type
        require(fits, "1-d vectors of one element type, or one and a scalar", lhs, rhs)
        require(
            self.result.type == (expected := _outer_type(lhs, rhs)), f"a result of type {expected}", self.result.type
        )

    def print(self, printer: Printer) -> None:
        shown = self.attributes | (self.properties if self.acc or self.kind.data != "add" else {})
        write(printer, " ", self.operands, shown, " : ", self.lhs.type, ", ", self.rhs.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parser.parse_comma_separated_list(clauses.BARE, parser.parse_unresolved_operand)
        attributes, start = parser.parse_optional_attr_dict(), parser.pos
        if len(types := clauses.parse_types(parser)) != 2 or not isinstance(types[0], VectorType):
            parser.raise_error("expected a vector type and one more type", start)
        result = _outer_type(cast(VectorType, types[0]), types[1])
        return cls.create(
            operands=parser.resolve_operands(operands, [*types, result][: max(len(operands), 2)], start),
            result_types=[result],
            properties={"kind": attributes.pop("kind")} if "kind" in attributes else {},
            attributes=attributes,
        )


@operation
class ContractOp(_Combining):
    """Adds products of two vectors to an accumulator, over axes that three maps share out, as a matrix product does."""

    name = "vector.contract"
    T: ClassVar = VarConstraint("T", AnyAttr())
    lhs = operand_def(VectorType)
    rhs = operand_def(VectorType)
    acc = operand_def(T)
    result = result_def(T)
    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    iterator_types = prop_def(ArrayAttr[IteratorAttr])
    kind = prop_def(CombiningKindAttr, default_value=combining_kind("add"))

    def verify_(self) -> None:
        super().verify_()
        check(len(self.indexing_maps) == 3, "expected an indexing map for each vector operand")
        sizes: dict[object, int] = {}
        for position, (map, type) in enumerate(zip(self.indexing_maps, self.operand_types, strict=True)):
            results, shape, count = map.data.results, shape_of(type), len(self.iterator_types)
            check(map.data.num_dims == count, f"expected indexing map {position} to have {count} number of inputs")
            check(
                len(results) == len(shape), f"expected indexing map {position} to have {len(shape)} number of outputs"
            )
            is_projection = all(isinstance(result, AffineDimExpr) for result in results) and len(set(results)) == len(
                results
            )
            check(is_projection, f"expected indexing map {position} to be a projected permutation of its inputs")
            check(
                all(sizes.setdefault(*pair) == pair[1] for pair in zip(results, shape, strict=True)),
                "invalid contracting dimension map",
            )

    def print(self, printer: Printer) -> None:
        words = ArrayAttr(StringAttr(iterator.data.value) for iterator in self.iterator_types)
        write(printer, self.properties | {"iterator_types": words}, " ", self.operands, self.attributes, " : ")
        write(printer, self.lhs.type, ", ", self.rhs.type, " into ", self.result.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, given = parser.pos, cast(Any, parser.parse_attribute())
        try:
            words = (
                word if isinstance(word, IteratorAttr) else IteratorAttr(Iterator(word.data))
                for word in given.data["iterator_types"]
            )
            properties = {**given.data, "iterator_types": ArrayAttr(words)}
        except (AttributeError, LookupError, TypeError, ValueError):
            parser.raise_error('expected a dictionary whose iterator_types are "parallel" or "reduction"', start)
        operands = parser.parse_comma_separated_list(clauses.BARE, parser.parse_unresolved_operand)
        attributes, types = parser.parse_optional_attr_dict(), clauses.parse_types(parser)
        parser.parse_keyword("into")
        result = parser.parse_type()
        resolved = parser.resolve_operands(operands, [*types, result], start)
        return cls.create(operands=resolved, result_types=[result], properties=properties, attributes=attributes)


PRODUCTS: list[type[Operation]] = [ReductionOp, MultiReductionOp, ScanOp, OuterProductOp, ContractOp]
