"""The `image` dialect: stages over integer points, with updates, reductions and borders.

A pipeline is a `func.func` whose arguments are its parameters and then its sizes, and whose results are arrays.
Values are `i1`, `i64`, `f32` or `f64`, and constants are `arith.constant`. An op that can fail has an `error`, an index
into the module's `lamina.errors`; without one, it is known to be safe.
"""

from collections.abc import Sequence
from enum import StrEnum, auto
from typing import ClassVar

from xdsl.dialects.builtin import (
    I64,
    DenseIntOrFPElementsAttr,
    IntAttr,
    IntegerAttr,
    IntegerType,
    Signedness,
    StringAttr,
    f16,
    f32,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute, Block, Dialect, ParametrizedAttribute, Region, SSAValue, TypeAttribute
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import IsTerminator, Pure

from lamina.scalars import OPERATIONS, Element, Operation

ELEMENT_TYPES: dict[Element, Attribute] = {
    Element.bool: i1,
    **{Element[f"u{bits}"]: IntegerType(bits, Signedness.UNSIGNED) for bits in (8, 16, 32)},
    **{Element[f"i{bits}"]: IntegerType(bits) for bits in (8, 16, 32, 64)},
    Element.f16: f16,
    Element.f32: f32,
    Element.f64: f64,
}
ELEMENTS = {type: element for element, type in ELEMENT_TYPES.items()}


class Border(StrEnum):
    clamp = auto()
    mirror = auto()
    reflect = auto()
    wrap = auto()
    constant = auto()


class Reduction(StrEnum):
    sum = auto()
    prod = auto()
    min = auto()
    max = auto()
    any = auto()
    all = auto()
    median = auto()
    argmin = auto()
    argmax = auto()


@irdl_attr_definition
class ArrayType(ParametrizedAttribute, TypeAttribute):
    """Elements at integer points. The op that defines an array gives its extents, if it has any."""

    name = "image.array"
    element_type: Attribute
    axes: IntAttr

    @staticmethod
    def of(element: Element, rank: int) -> "ArrayType":
        return ArrayType(ELEMENT_TYPES[element], IntAttr(rank))

    @property
    def element(self) -> Element:
        return ELEMENTS[self.element_type]

    @property
    def rank(self) -> int:
        return self.axes.data


def array_type(array: SSAValue) -> ArrayType:
    assert isinstance(array.type, ArrayType)
    return array.type


def _number(value: int | None) -> IntegerAttr[I64] | None:
    return None if value is None else IntegerAttr(value, i64)


class ScalarOp(IRDLOperation):
    """An operation from the table in `lamina.scalars`, such as `image.add` or `image.to_u8`.

    The operand that `image.select` does not choose is not needed, so a failed read there is no error.
    """

    OPERATION: ClassVar[Operation]
    arguments = var_operand_def()
    result = result_def()
    traits = traits_def(Pure())


SCALAR_OPS: dict[str, type[ScalarOp]] = {
    name: irdl_op_definition(type(f"{name.title()}Op", (ScalarOp,), {"name": f"image.{name}", "OPERATION": operation}))
    for name, operation in OPERATIONS.items()
}


def scalar(name: str, *operands: SSAValue) -> ScalarOp:
    gives = OPERATIONS[name].gives
    return SCALAR_OPS[name].create(
        operands=operands, result_types=[ELEMENT_TYPES[gives] if gives else operands[-1].type]
    )


@irdl_op_definition
class ShapedOp(IRDLOperation):
    """Names an array that comes from outside (an argument, a call, a `repeat`) and states the extents that it has."""

    name = "image.shaped"
    source = operand_def(ArrayType)
    extents = var_operand_def(i64)
    label = prop_def(StringAttr)
    result = result_def(ArrayType)
    traits = traits_def(Pure())

    def __init__(self, label: str, source: SSAValue, extents: Sequence[SSAValue]) -> None:
        super().__init__(
            operands=[source, extents], properties={"label": StringAttr(label)}, result_types=[source.type]
        )


@irdl_op_definition
class TableOp(IRDLOperation):
    """An array of `i64`, `f32` or `f64` constants, with the extents of its tensor."""

    name = "image.table"
    label = prop_def(StringAttr)
    values = prop_def(DenseIntOrFPElementsAttr)
    result = result_def(ArrayType)
    traits = traits_def(Pure())

    def __init__(self, label: str, values: DenseIntOrFPElementsAttr) -> None:
        type = ArrayType.of(ELEMENTS[values.get_element_type()], len(values.get_shape()))
        super().__init__(properties={"label": StringAttr(label), "values": values}, result_types=[type])


@irdl_op_definition
class StageOp(IRDLOperation):
    """An array whose element at each point, the block's arguments, is the value yielded, which the element type holds.

    With no extents it exists at every integer point. With no axes it is a scalar.
    """

    name = "image.stage"
    extents = var_operand_def(i64)
    label = prop_def(StringAttr)
    body = region_def("single_block")
    result = result_def(ArrayType)
    traits = traits_def(Pure())

    def __init__(self, label: str, element: Element, extents: Sequence[SSAValue], body: Block) -> None:
        super().__init__(
            operands=[extents],
            properties={"label": StringAttr(label)},
            regions=[Region(body)],
            result_types=[ArrayType.of(element, len(body.args))],
        )


@irdl_op_definition
class UpdateOp(IRDLOperation):
    """`source` after the block's `image.store` has run at every point of its ranges, in order.

    `source` is a stage with extents or an update, of a value type, and has no other use. The block's argument is the
    array as it stands. An update fails, even if nothing uses it, where a range, a filter or a stored index fails.
    """

    name = "image.update"
    source = operand_def(ArrayType)
    body = region_def("single_block")
    result = result_def(ArrayType)

    def __init__(self, source: SSAValue, body: Block) -> None:
        super().__init__(operands=[source], regions=[Region(body)], result_types=[source.type])


@irdl_op_definition
class ReduceOp(IRDLOperation):
    """Combines the values yielded at every point of the block's ranges.

    `any` and `all` take `i1`, and need no term after the one that decides them; the others take numbers. `argmin` and
    `argmax` give their one range's value at the first best term, and `median` the upper middle term. Those three,
    `min` and `max` fail if there is no term.
    """

    name = "image.reduce"
    kind = prop_def(StringAttr)
    error = opt_prop_def(IntegerAttr[I64])
    body = region_def("single_block")
    result = result_def()
    traits = traits_def(Pure())

    def __init__(self, kind: Reduction, body: Block, error: int | None = None) -> None:
        assert isinstance(body.last_op, YieldOp)
        super().__init__(
            properties={"kind": StringAttr(kind.value), "error": _number(error)},
            regions=[Region(body)],
            result_types=[i64 if kind in (Reduction.argmin, Reduction.argmax) else body.last_op.value.type],
        )

    @property
    def reduction(self) -> Reduction:
        return Reduction(self.kind.data)


@irdl_op_definition
class RangeOp(IRDLOperation):
    """In a reduction or update, runs the rest of the block for each value of Python's `range`. A step of 0 fails."""

    name = "image.range"
    start = operand_def(i64)
    stop = operand_def(i64)
    step = operand_def(i64)
    error = opt_prop_def(IntegerAttr[I64])
    result = result_def(i64)

    def __init__(self, start: SSAValue, stop: SSAValue, step: SSAValue, error: int | None = None) -> None:
        super().__init__(operands=[start, stop, step], properties={"error": _number(error)}, result_types=[i64])


@irdl_op_definition
class FilterOp(IRDLOperation):
    """In a reduction or update, runs the rest of the block only where the condition holds."""

    name = "image.filter"
    condition = operand_def(i1)

    def __init__(self, condition: SSAValue) -> None:
        super().__init__(operands=[condition])


@irdl_op_definition
class ReadOp(IRDLOperation):
    """An array's element, as a value.

    It fails outside the extents if there is no border, and on an empty array if the border is not `constant`, whose
    value is `fill`. A failure is an error only where an output, an assertion, a `repeat` or an update's loops need it.
    """

    name = "image.read"
    array = operand_def(ArrayType)
    indices = var_operand_def(i64)
    fill = opt_operand_def()
    extension = opt_prop_def(StringAttr)
    error = opt_prop_def(IntegerAttr[I64])
    result = result_def()
    traits = traits_def(Pure())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        array: SSAValue,
        indices: Sequence[SSAValue],
        error: int | None = None,
        border: Border | None = None,
        fill: SSAValue | None = None,
    ) -> None:
        super().__init__(
            operands=[array, indices, fill],
            properties={"extension": StringAttr(border.value) if border else None, "error": _number(error)},
            result_types=[ELEMENT_TYPES[array_type(array).element.reads_as]],
        )

    @property
    def border(self) -> Border | None:
        return Border(self.extension.data) if self.extension else None


@irdl_op_definition
class StoreOp(IRDLOperation):
    """Ends an update: sets one element. It fails outside the extents."""

    name = "image.store"
    value = operand_def()
    indices = var_operand_def(i64)
    error = opt_prop_def(IntegerAttr[I64])
    traits = traits_def(IsTerminator())

    def __init__(self, value: SSAValue, indices: Sequence[SSAValue], error: int | None = None) -> None:
        super().__init__(operands=[value, indices], properties={"error": _number(error)})


@irdl_op_definition
class YieldOp(IRDLOperation):
    """Ends a stage with its element, or a reduction with its term."""

    name = "image.yield"
    value = operand_def()
    traits = traits_def(IsTerminator(), Pure())

    def __init__(self, value: SSAValue) -> None:
        super().__init__(operands=[value])


@irdl_op_definition
class AssertOp(IRDLOperation):
    """Fails the call unless the condition holds. Nothing after it has run by then."""

    name = "image.assert"
    condition = operand_def(i1)
    error = prop_def(IntegerAttr[I64])

    def __init__(self, condition: SSAValue, error: int) -> None:
        super().__init__(operands=[condition], properties={"error": _number(error)})


Image = Dialect(
    "image",
    [
        *SCALAR_OPS.values(),
        *(ShapedOp, TableOp, StageOp, UpdateOp, ReduceOp, RangeOp, FilterOp, ReadOp, StoreOp, YieldOp, AssertOp),
    ],
    [ArrayType],
)
