"""`vector`: the ops that make, move and mask lanes. `vector_memory.py` and `vector_products.py` have the rest."""

from math import prod
from typing import ClassVar, Self

from xdsl.dialects import vector
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    StringAttr,
    VectorType,
    i1,
)
from xdsl.dialects.utils import AbstractYieldOperation, EnumAttribute
from xdsl.ir import Attribute, Dialect, Operation
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    base,
    irdl_attr_definition,
    lazy_traits_def,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsTerminator, Pure, RecursiveMemoryEffect, SingleBlockImplicitTerminator
from xdsl.utils.str_enum import StrEnum

from lamina.dialects.syntax import parse_type, write
from lamina.dialects.upstream import clauses
from lamina.dialects.upstream.defining import (
    Derived,
    check,
    described,
    element_of,
    operation,
    require,
    require_mixed,
    shape_of,
)
from lamina.dialects.upstream.vector_memory import ACCESSES
from lamina.dialects.upstream.vector_products import PRODUCTS, AngledEnum, IteratorAttr

_PURE = traits_def(Pure())
_VECTOR = VarConstraint("T", base(VectorType))
_Numbers = ArrayAttr[IntegerAttr]


class _Moving(IRDLOperation):
    """Its result has lanes of the same type as its first operand's."""

    traits = _PURE

    def verify_(self) -> None:
        source, result = self.operands[0].type, self.results[0].type
        require(element_of(source) == element_of(result), "lanes of one type", source, result)


@operation
class BroadcastOp(_Moving, vector.BroadcastOp):
    """Repeats a scalar, or a vector along new leading axes and those of size 1."""

    def verify_(self) -> None:
        super().verify_()
        source, result = shape_of(self.source.type), shape_of(self.vector.type)
        check(len(source) <= len(result), "source rank higher than destination rank")
        for a, b in zip(source[::-1], result[::-1], strict=False):
            check(a in (1, b), f"dimension mismatch ({a} vs. {b})")


def _verify_position(op: vector.ExtractOp | vector.InsertOp, whole: Attribute, part: Attribute) -> None:
    require_mixed(op.static_position, op.dynamic_position, "position")
    position, shape = op.static_position.get_values(), shape_of(whole)
    check(len(position) <= len(shape), "expected position attribute of rank no greater than vector rank")
    require(shape_of(part) == shape[len(position) :], f"the part of {whole} at this position", part)
    for axis, (index, size) in enumerate(zip(position, shape, strict=False), 1):
        rule = "to be a non-negative integer smaller than the corresponding vector dimension or poison (-1)"
        check(index == DYNAMIC_INDEX or -1 <= index < size, f"expected position attribute #{axis} {rule}")


@operation
class ExtractOp(_Moving, vector.ExtractOp):
    """A lane, or the vector at a position on the leading axes."""

    def verify_(self) -> None:
        _verify_position(self, self.vector.type, self.result.type)


@operation
class InsertOp(_Moving, vector.InsertOp):
    """A vector, with a lane or the vector at a position on the leading axes replaced."""

    def verify_(self) -> None:
        _verify_position(self, self.dest.type, self.source.type)


@operation
class ShuffleOp(vector.ShuffleOp):
    """Picks from two vectors, joined along their first axis. -1 picks poison."""

    traits = _PURE
    assembly_format = "$v1 `,` $v2 $mask attr-dict `:` type($v1) `,` type($v2)"

    def verify_(self) -> None:
        (first, *rest), (second, *others) = (shape_of(type) or (1,) for type in self.operand_types)
        mask = self.mask.get_values()
        check(rest == others and shape_of(self.result.type) == (len(mask), *rest), "dimension mismatch")
        check(min(mask, default=0) >= -1 and max(mask, default=0) < first + second, "mask index out of range")


@operation
class ShapeCastOp(_Moving):
    """The same lanes, in another shape."""

    name = "vector.shape_cast"
    source = operand_def(VectorType)
    result = result_def(VectorType)
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"

    def verify_(self) -> None:
        super().verify_()
        before, after = prod(shape_of(self.source.type)), prod(shape_of(self.result.type))
        check(before == after, f"has different number of elements at source ({before}) and result ({after})")


@operation
class TransposeOp(_Moving):
    """The same lanes, with their axes in another order."""

    name = "vector.transpose"
    vector = operand_def(VectorType)
    permutation = prop_def(DenseArrayBase[I64])
    result = result_def(VectorType)
    assembly_format = "$vector `,` $permutation attr-dict `:` type($vector) `to` type($result)"

    def verify_(self) -> None:
        super().verify_()
        shape, order = shape_of(self.vector.type), self.permutation.get_values()
        require(sorted(order) == list(range(len(shape))), "a permutation of the axes", list(order))
        require(
            shape_of(self.result.type) == tuple(shape[axis] for axis in order), "the transposed shape", self.result.type
        )


def _numbers(array: _Numbers) -> list[int]:
    return [number.value.data for number in array]


def _verify_box(shape: tuple[int, ...], offsets: list[int], sizes: list[int], strides: _Numbers) -> None:
    check(set(_numbers(strides)) <= {1}, "expected strides to be confined to [1, 2)")
    fits = len(offsets) == len(sizes) <= len(shape)
    fits &= all(0 <= offset <= extent - size for offset, size, extent in zip(offsets, sizes, shape, strict=False))
    require(fits, f"a slice inside the shape {list(shape)}", f"offsets {offsets}", f"sizes {sizes}")


@operation
class ExtractStridedSliceOp(_Moving):
    """A box of a vector."""

    name = "vector.extract_strided_slice"
    source = operand_def(VectorType)
    offsets = prop_def(_Numbers)
    sizes = prop_def(_Numbers)
    strides = prop_def(_Numbers)
    result = result_def(VectorType)
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"

    def verify_(self) -> None:
        super().verify_()
        shape, sizes = shape_of(self.source.type), _numbers(self.sizes)
        _verify_box(shape, _numbers(self.offsets), sizes, self.strides)
        require(
            shape_of(self.result.type) == (*sizes, *shape[len(sizes) :]), "the shape of the slice", self.result.type
        )


@operation
class InsertStridedSliceOp(_Moving):
    """A vector, with a box of it replaced."""

    name = "vector.insert_strided_slice"
    source = operand_def(VectorType)
    dest = operand_def(_VECTOR)
    offsets = prop_def(_Numbers)
    strides = prop_def(_Numbers)
    result = result_def(_VECTOR)
    assembly_format = "$source `,` $dest attr-dict `:` type($source) `into` type($dest)"

    def verify_(self) -> None:
        super().verify_()
        shape, sizes = shape_of(self.dest.type), shape_of(self.source.type)
        _verify_box(shape, _numbers(self.offsets), [*[1] * (len(shape) - len(sizes)), *sizes], self.strides)


def _scaled(type: VectorType, factor: float) -> Attribute:
    *leading, last = type.get_shape() or (1,)
    return VectorType(type.element_type, [*leading, int(last * factor)], type.scalable_dims or None)


@operation
class InterleaveOp(IRDLOperation):
    """The lanes of two vectors by turns, along the last axis."""

    name = "vector.interleave"
    lhs = operand_def(_VECTOR)
    rhs = operand_def(_VECTOR)
    result = result_def(Derived(lambda type: _scaled(type, 2)))
    traits = _PURE
    assembly_format = "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)"


@operation
class DeinterleaveOp(IRDLOperation):
    """The even lanes and the odd lanes, along the last axis."""

    name = "vector.deinterleave"
    HALF: ClassVar = Derived(lambda type: _scaled(type, 0.5))
    source = operand_def(_VECTOR)
    even = result_def(HALF)
    odd = result_def(HALF)
    traits = _PURE
    assembly_format = "$source attr-dict `:` type($source) `->` type($even)"


def _lane_types(type: Attribute) -> tuple[Attribute, ...]:
    return (element_of(type),) * prod(shape_of(type))


@operation
class FromElementsOp(IRDLOperation):
    """A vector of these scalars."""

    name = "vector.from_elements"
    elements = var_operand_def()
    dest = result_def(VectorType)
    traits = _PURE

    def verify_(self) -> None:
        require(
            self.operand_types == _lane_types(self.dest.type),
            f"a value for each lane of {self.dest.type}",
            len(self.operands),
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operands, self.attributes, " : ", self.dest.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parser.parse_comma_separated_list(clauses.BARE, parser.parse_unresolved_operand)
        attributes, type = parser.parse_optional_attr_dict(), parse_type(parser)
        resolved = [parser.resolve_operand(operand, element_of(type)) for operand in operands]
        return cls.create(operands=resolved, result_types=[type], attributes=attributes)


@operation
class ToElementsOp(IRDLOperation):
    """Each lane, as a scalar."""

    name = "vector.to_elements"
    source = operand_def(VectorType)
    elements = var_result_def()
    traits = _PURE

    def verify_(self) -> None:
        require(
            self.result_types == _lane_types(self.source.type),
            f"a result for each lane of {self.source.type}",
            len(self.results),
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.source, self.attributes, " : ", self.source.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operand, attributes, type = (
            parser.parse_unresolved_operand(),
            parser.parse_optional_attr_dict(),
            parse_type(parser),
        )
        return cls.create(
            operands=[parser.resolve_operand(operand, type)], result_types=_lane_types(type), attributes=attributes
        )


@operation
class StepOp(IRDLOperation):
    """The lanes 0, 1, 2 and so on."""

    name = "vector.step"
    result = result_def(VectorType.constr(IndexType()))
    traits = _PURE
    assembly_format = "attr-dict `:` type($result)"


@operation
class VscaleOp(IRDLOperation):
    """The factor in the length of a scalable vector."""

    name = "vector.vscale"
    result = result_def(IndexType)
    traits = _PURE
    assembly_format = "attr-dict"


@operation
class ConstantMaskOp(IRDLOperation):
    """A mask of the lanes below a constant on each axis."""

    name = "vector.constant_mask"
    mask_dim_sizes = prop_def(DenseArrayBase[I64])
    result = result_def(VectorType.constr(i1))
    traits = _PURE
    assembly_format = "$mask_dim_sizes attr-dict `:` type($result)"

    def verify_(self) -> None:
        sizes, shape = self.mask_dim_sizes.get_values(), shape_of(self.result.type) or (1,)
        check(len(sizes) == len(shape), "must specify array attr of size equal vector result rank")
        check(
            all(0 <= a <= b for a, b in zip(sizes, shape, strict=True)),
            "array attr of size out of bounds of vector result dimension size",
        )


@operation
class YieldOp(AbstractYieldOperation[Attribute]):
    """Ends a `vector.mask`, and gives its results."""

    name = "vector.yield"
    traits = lazy_traits_def(lambda: (IsTerminator(), Pure(), HasParent(MaskOp)))


@operation
class MaskOp(IRDLOperation):
    """Runs one op in the lanes of a mask alone. The other lanes of its result come from `passthru`, if there is one."""

    name = "vector.mask"
    mask = operand_def(VectorType.constr(i1))
    passthru = opt_operand_def()
    res = var_result_def()
    body = region_def("single_block")
    traits = traits_def(SingleBlockImplicitTerminator(YieldOp), RecursiveMemoryEffect())

    def verify_(self) -> None:
        *masked, end = self.body.block.ops
        check(len(masked) <= 1, "expects only one operation to mask")
        check(end.operand_types == self.result_types, "expects its results to match the mask region's yielded values")
        is_whole = not masked or list(masked[0].results) == list(end.operands)
        check(is_whole, "expects all the results from the masked operation to be yielded")
        check(
            not self.passthru or self.result_types == (self.passthru.type,),
            "expects passthru type to match result type",
        )

    def print(self, printer: Printer) -> None:
        first = next(iter(self.body.block.ops))
        write(printer, " ", self.operands, " ")
        if type(first).print is Operation.print:
            printer.print_region(self.body)
        else:
            with printer.delimited(f"{{ {first.name}", " }"):
                first.print(printer)
        write(printer, self.attributes, " : ", self.mask.type)
        clauses.write_results(printer, self, enclosed=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parser.parse_comma_separated_list(clauses.BARE, parser.parse_unresolved_operand)
        body = parser.parse_region(())
        if not isinstance(last := body.block.last_op, YieldOp):
            body.block.add_op(YieldOp.create(operands=last.results if last else ()))
        attributes, mask, types = parser.parse_optional_attr_dict(), parse_type(parser), clauses.parse_results(parser)
        resolved = parser.resolve_operands(operands, [mask, *types[:1]][: len(operands)], parser.pos - 1)
        return cls.create(operands=resolved, result_types=types, regions=[body], attributes=attributes)


class Punctuation(StrEnum):
    NONE = "no_punctuation"
    NEWLINE = "newline"
    COMMA = "comma"
    OPEN = "open"
    CLOSE = "close"


@irdl_attr_definition
class PunctuationAttr(AngledEnum, EnumAttribute[Punctuation]):
    """What a `vector.print` ends with."""

    name = "vector.punctuation"


@operation
class PrintOp(vector.PrintOp):
    """Prints a value or a text, and then punctuation, which is a new line by default."""

    source = opt_operand_def()
    punctuation = prop_def(PunctuationAttr, default_value=PunctuationAttr(Punctuation.NEWLINE))
    text = opt_prop_def(StringAttr, prop_name="stringLiteral")
    assembly_format = "($source^ `:` type($source))? (`str` $stringLiteral^)? (`punctuation` $punctuation^)? attr-dict"


Vector = Dialect(
    "vector",
    [
        *(BroadcastOp, ExtractOp, InsertOp, ShuffleOp, ShapeCastOp, TransposeOp),
        *(ExtractStridedSliceOp, InsertStridedSliceOp, InterleaveOp, DeinterleaveOp, FromElementsOp, ToElementsOp),
        described(vector.BitcastOp, "The same bits, as lanes of another type along the last axis.", traits=_PURE),
        described(vector.FMAOp, "`lhs * rhs + acc` in each lane, rounded once."),
        described(vector.CreateMaskOp, "A mask of the lanes below a bound on each axis.", traits=_PURE),
        *(ConstantMaskOp, MaskOp, YieldOp, StepOp, VscaleOp, *PRODUCTS, *ACCESSES, PrintOp),
    ],
    [vector.CombiningKindAttr, IteratorAttr, PunctuationAttr],
)
