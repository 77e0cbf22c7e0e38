"""The dialect's ops: one for each kind of layer, and the one by which a pipeline calls a network."""

import builtins
from collections.abc import Sequence
from functools import cache, cached_property
from typing import ClassVar, Self, cast

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Dialect, Operation, OpResult, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, traits_def, var_operand_def, var_result_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import Pure

from lamina.dialects import blobs, syntax
from lamina.dialects.checks import expect, expect_count, expect_parent
from lamina.dialects.image import ArrayType
from lamina.dialects.tensor import layers, options, quantized
from lamina.dialects.tensor.layers import Layer
from lamina.dialects.tensor.requirements import Requirements
from lamina.dialects.tensor.types import Type, type_of


class LayerOp(Operation):
    """`%y = tensor.kind "label" %x, ... {options} : type`. The label names the model's layer that it comes from."""

    KIND: ClassVar[builtins.type[Layer]]
    traits = traits_def(Pure())

    @staticmethod
    def of(layer: Layer, operands: Sequence[SSAValue], label: str) -> "LayerOp":
        """It raises `VerifyException` if the layer cannot take the operands."""
        type = _inferred(layer, Requirements(), [*map(type_of, operands)])
        given = options.to_attributes(layer)
        return _OPS[layer.name].create(
            operands=operands,
            result_types=[type.attribute()],
            properties={"label": StringAttr(label)},
            attributes={blobs.BLOB if name == "blob" else name: value for name, value in given.items()},
        )

    @property
    def result(self) -> SSAValue:
        return self.results[0]

    @property
    def type(self) -> Type:
        return type_of(self.result)

    @property
    def label(self) -> str:
        return cast(StringAttr, self.properties["label"]).data

    @cached_property
    def layer(self) -> Layer:
        given = {"blob" if name == blobs.BLOB else name: value for name, value in self.attributes.items()}
        own = {name: value for name, value in given.items() if "." not in name}
        return options.from_attributes(self.KIND, own, type_of(self.result))

    @property
    def requirements(self) -> Requirements:
        """What each call must check."""
        self.layer.infer(found := Requirements(), [*map(type_of, self.operands)])
        return found

    def release(self) -> None:
        """Lets go of an erased op's weights, which would otherwise wait for the collector."""
        self.attributes = {}
        vars(self).pop("layer", None)

    def verify_(self) -> None:
        expect_parent(self, "func.func")
        expect_count(self.results, 1, "result")
        expect_count(self.regions, 0, "region")
        expect(isinstance(self.properties.get("label"), StringAttr), "a label", "none")
        vars(self).pop("layer", None)
        inferred = _inferred(self.layer, Requirements(), [*map(type_of, self.operands)])
        expect(inferred == type_of(self.result), f"a result of type {inferred.attribute()}", self.result.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        label, operands = parser.parse_str_literal(), list[SSAValue]()
        if first := parser.parse_optional_unresolved_operand():
            operands.append(_defined(parser, first))
            while parser.parse_optional_punctuation(","):
                operands.append(_defined(parser, parser.parse_unresolved_operand()))
        attributes, type = parser.parse_optional_attr_dict(), syntax.parse_type(parser)
        properties = {"label": StringAttr(label)}
        return cls.create(operands=operands, result_types=[type], properties=properties, attributes=attributes)

    def print(self, printer: Printer) -> None:
        syntax.write(
            printer, " ", self.properties["label"], " " if self.operands else "", self.operands, self.attributes
        )
        syntax.write(printer, " : ", self.result.type)


def _defined(parser: Parser, operand: UnresolvedOperand) -> SSAValue:
    """A layer's text leaves out its operands' types, so they must come before it."""
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error("use of undeclared SSA value name", operand.span)
    return values[operand.index]


def _inferred(layer: Layer, require: Requirements, operands: Sequence[Type]) -> Type:
    if layer.arity is None:
        expect(bool(operands), "an operand", "none")
    else:
        expect_count(operands, layer.arity, "operand")
    return layer.infer(require, operands)


def layer_of(tensor: SSAValue) -> Layer | None:
    """None for a network's input."""
    return tensor.op.layer if isinstance(tensor, OpResult) and isinstance(tensor.op, LayerOp) else None


@irdl_op_definition
class RunOp(IRDLOperation):
    """Calls a network as if it were a pipeline: on arrays and scalars, and then on its sizes."""

    name = "tensor.run"
    callee = prop_def(SymbolRefAttr)
    inputs = var_operand_def()
    outputs = var_result_def(ArrayType)
    assembly_format = "$callee `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)"

    def __init__(self, callee: str, inputs: Sequence[SSAValue], types: Sequence[Attribute]) -> None:
        super().__init__(operands=[inputs], properties={"callee": SymbolRefAttr(callee)}, result_types=[types])

    def verify_(self) -> None:
        expect_parent(self, "func.func", "hpvm.repeat")


def _op_class(kind: type[Layer]) -> type[LayerOp]:
    members = {"name": f"tensor.{kind.name}", "KIND": kind, "__doc__": kind.__doc__, "__module__": __name__}
    return type(f"{kind.__name__}Op", (LayerOp,), members)


_OPS = {kind.name: _op_class(kind) for kind in (*layers.LAYERS, *quantized.LAYERS)}


@cache
def dialect() -> Dialect:
    """With MLIR's own ops, which take a while to import."""
    from xdsl.dialects import tensor

    return Dialect("tensor", [*_OPS.values(), RunOp, *tensor.Tensor.operations])
