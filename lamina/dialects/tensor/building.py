"""Makes networks, for the front ends and for the passes that rewrite them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from lamina.dialects import blobs, facts
from lamina.dialects.tensor import dims, options
from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.layers import Constant, Layer, Map, Slice, Transpose, View, Weights
from lamina.dialects.tensor.ops import LayerOp, layer_of
from lamina.dialects.tensor.types import Type, shape_of, sizes_in, type_of
from lamina.errors import Error
from lamina.scalars import Element, Values
from lamina.signature import Extent, Parameter, Signature

MAX_LAYERS = 50_000
_MOST_IN_TEXT = 8


class Unfit(Error):
    """A layer cannot take its operands. A front end may catch this to say where the layer was written."""


def check_operations(count: int) -> None:
    if count > MAX_LAYERS:
        raise Unfit(f"a network has at most {MAX_LAYERS:,} operations")


class Builder:
    """Adds layers to a block: before an op, or else at its end. Each gets the current `label`."""

    def __init__(self, block: Block, before: Operation | None = None, label: str = "") -> None:
        self.block, self.before, self.label = block, before, label
        self._count = 0

    def add(self, layer: Layer, *operands: SSAValue) -> SSAValue:
        self._count += 1
        check_operations(self._count)
        try:
            op = LayerOp.of(layer, operands, self.label)
        except (VerifyException, OverflowError) as problem:
            given = ", ".join(str(type_of(operand)) for operand in operands)
            raise Unfit(f"the layer `{self.label}` cannot take {given or 'its options'}: it {problem}") from None
        if self.before:
            self.block.insert_op_before(op, self.before)
        else:
            self.block.add_op(op)
        return op.result

    def constant(self, values: Any, element: Element | None = None) -> SSAValue:
        """The values are not copied, and must not change afterwards."""
        with np.errstate(over="ignore"):
            array = np.asarray(values, element and element.dtype)
        element = Element(array.dtype.name)
        if array.size > _MOST_IN_TEXT:
            return self.add(Weights(blobs.Blob.of(array.astype(element.dtype, copy=False)), element, array.shape))
        numbers = array.astype(np.float64 if element.is_float else np.int64).ravel().tolist()
        return self.add(Constant(tuple(numbers), element, array.shape))

    def map(self, function: str, *operands: SSAValue | Values | float) -> SSAValue:
        """A number or an array takes the element type of the last tensor."""
        element = [type_of(operand).element for operand in operands if isinstance(operand, SSAValue)][-1]
        tensors = (each if isinstance(each, SSAValue) else self.constant(each, element) for each in operands)
        return self.add(Map(function), *tensors)

    def view(self, tensor: SSAValue, shape: Sequence[Dim]) -> SSAValue:
        return tensor if shape_of(tensor) == tuple(shape) else self.add(View(tuple(shape)), tensor)

    def transpose(self, tensor: SSAValue, order: Sequence[int]) -> SSAValue:
        is_same = [*order] == [*range(type_of(tensor).rank)]
        return tensor if is_same else self.add(Transpose(tuple(order)), tensor)

    def slice(self, tensor: SSAValue, axis: int, start: Dim, count: Dim, step: int = 1) -> SSAValue:
        """Along one axis."""
        type = type_of(tensor)
        starts = tuple(start if k == axis else 0 for k in range(type.rank))
        steps = tuple(step if k == axis else 1 for k in range(type.rank))
        return self.add(Slice(starts, steps, type.with_extent(axis, count).shape), tensor)

    def copy(self, network: func.FuncOp, inputs: Sequence[SSAValue], sizes: Mapping[str, Dim]) -> list[SSAValue]:
        """Adds another network's layers, with these values for its sizes, and gives its outputs."""
        (*ops, end), copies = network.body.block.ops, dict[SSAValue, SSAValue](zip(network.args, inputs, strict=True))
        for op in ops:
            assert isinstance(op, LayerOp)
            self.label = op.label
            copies[op.result] = self.add(options.with_sizes(op.layer, sizes), *(copies[each] for each in op.operands))
        return [copies[result] for result in end.operands]


def known_values(tensor: SSAValue) -> Values | None:
    """Those of a constant that does not depend on the sizes."""
    match layer_of(tensor):
        case Weights(blob):
            return blobs.values_of(blob).reshape(type_of(tensor).fixed_shape)
        case Constant(values, element) if not any(isinstance(value, dims.Size) for value in values):
            with np.errstate(over="ignore"):  # a float beyond its type rounds to infinity
                return np.array(values, element.dtype).reshape(type_of(tensor).fixed_shape)
        case _:
            return None


class Network(Builder):
    """A new function of layers. Its inputs and outputs have distinct names, and each size stands alone as an extent."""

    def __init__(self, name: str) -> None:
        super().__init__(Block())
        self.name, self._inputs = name, dict[str, Type]()

    def input(self, name: str, element: Element, shape: Sequence[Dim]) -> SSAValue:
        type = self._inputs[name] = Type(element, tuple(shape))
        try:
            argument = self.block.insert_arg(type.attribute(), len(self.block.args))
        except VerifyException as problem:
            raise Unfit(f"the input `{name}` is of no use: Lamina {problem}") from None
        argument.name_hint = name if SSAValue.is_valid_name(name) else None
        return argument

    def finished(self, outputs: Mapping[str, SSAValue]) -> tuple[func.FuncOp, Signature]:
        self.block.add_op(func.ReturnOp(*outputs.values()))
        function = func.FuncOp(
            self.name, (self.block.arg_types, [t.type for t in outputs.values()]), Region(self.block)
        )
        parameters = tuple(tensor_parameter(name, type) for name, type in self._inputs.items())
        results = tuple(tensor_parameter(name, type_of(tensor)) for name, tensor in outputs.items())
        return function, Signature(self.name, parameters, results, tuple(sizes_in([*self._inputs.values()])))

    def module(self, outputs: Mapping[str, SSAValue]) -> ModuleOp:
        """A program whose entry point is this network."""
        function, signature = self.finished(outputs)
        module = ModuleOp([function])
        facts.put(module, facts.LEVEL, "tensor")
        facts.put(module, facts.ERRORS, [])
        facts.put(module, facts.SIGNATURE, signature.to_data())
        return module


def tensor_parameter(name: str, type: Type) -> Parameter:
    def leaf(part: int | str) -> Extent:
        return part

    def combine(operation: str, a: Extent, b: Extent) -> Extent:
        return [operation, a, b]

    extents = tuple(dims.folded(extent, leaf, combine) for extent in type.shape)
    return Parameter(name, type.element, extents, dense=bool(extents))


def is_network(function: func.FuncOp) -> bool:
    """At the `tensor` level, any other function is a pipeline."""
    return any(isinstance(type, TensorType) for type in function.function_type.outputs)


def entry_network(module: ModuleOp) -> func.FuncOp | None:
    if facts.get(module, facts.LEVEL) != "tensor":
        return None
    functions = (op for op in module.ops if isinstance(op, func.FuncOp) and is_network(op))
    return next((function for function in functions if function.sym_name.data == facts.signature(module).name), None)
