"""Which of a network's float layers have an integer form, and what kind of one."""

from collections.abc import Sequence
from enum import Enum, auto

import numpy as np
from xdsl.ir import SSAValue

from lamina.dialects.tensor import layers
from lamina.dialects.tensor.building import known_values
from lamina.dialects.tensor.ops import LayerOp, layer_of
from lamina.dialects.tensor.types import shape_of, type_of
from lamina.scalars import F32, Values


class Role(Enum):
    PRODUCT = auto()  # a convolution or a matrix product, with weights
    LINEAR = auto()  # adds tensors and constants, or scales by a constant
    LIMIT = auto()  # ReLU and the like
    CURVE = auto()  # any other function of one tensor's elements, or a step of one
    GATE = auto()  # multiplies two tensors
    MOVE = auto()  # picks or interpolates elements, so that its result can have its operand's scale
    MEAN = auto()
    JOIN = auto()


def is_constant(tensor: SSAValue) -> bool:
    return known_values(tensor) is not None


def layer_op(tensor: SSAValue) -> LayerOp:
    """For a tensor that is known not to be an input."""
    assert isinstance(tensor.owner, LayerOp)
    return tensor.owner


def variables(op: LayerOp) -> list[SSAValue]:
    return [operand for operand in op.operands if not is_constant(operand)]


def is_product(op: LayerOp) -> bool:
    """Whatever its second operand is."""
    return type(op.layer) in (layers.Conv, layers.Matmul) and op.type.element is F32


def weights_of(op: LayerOp) -> Values | None:
    """Those of a product that can be quantized."""
    weights = known_values(op.operands[1]) if is_product(op) and not is_constant(op.operands[0]) else None
    if weights is None or not weights.size or (isinstance(op.layer, layers.Matmul) and weights.ndim != 2):
        return None
    return weights if np.isfinite(weights).all() else None


def by_weight(op: LayerOp, channels: Values) -> Values:
    """A value for each of a product's input channels, or one for all, shaped to be broadcast over its weights."""
    groups, filters = op.layer.groups if isinstance(op.layer, layers.Conv) else 1, shape_of(op.operands[1])[-1]
    assert isinstance(filters, int)
    if channels.size == 1 or groups == 1:
        return channels.reshape(-1, 1)
    return channels.reshape(groups, -1).T.repeat(filters // groups, 1)


def bias_after(op: LayerOp) -> tuple[LayerOp, Values] | None:
    """The layer that adds a constant to each of a product's filters, if nothing else reads the product."""
    user = op.result.get_user_of_unique_use()
    if not isinstance(user, LayerOp) or user.layer != layers.Map("add") or user.result.type != op.result.type:
        return None
    bias = known_values(user.operands[1])
    return (user, bias.reshape(-1)) if bias is not None and is_along_channels(bias) else None


def is_along_channels(values: Values) -> bool:
    return values.size == (values.shape or (1,))[-1]


def keeps_channels(op: LayerOp) -> bool:
    """Whether a move or a mean works on each channel apart, and leaves it in its place."""
    before, last = shape_of(op.operands[0]), type_of(op.operands[0]).rank - 1
    match op.layer:
        case layers.Transpose(order):
            return order[-1:] == (last,)
        case layers.Reduce(_, axes):
            return last not in axes
        case layers.Resize(_, axis):
            return axis != last
        case layers.Extend(padding):
            return padding[-1:] == ((0, 0),)
        case layers.Slice(starts, steps, shape):
            return (starts[-1:], steps[-1:], shape[-1:]) == ((0,), (1,), before[-1:])
        case _:
            return op.type.shape[-1:] == before[-1:]


def role_of(op: LayerOp) -> Role | None:
    """Of a layer by itself, and so never `CURVE`."""
    if op.type.element is not F32 or 0 in op.type.shape:
        return None
    match op.layer:
        case layers.Map(function):
            return _role_of_map(function, [*map(known_values, op.operands)])
        case layers.Pool(function="mean") | layers.Reduce("mean"):
            return Role.MEAN
        case layers.Pool() | layers.Reduce("max" | "min") | layers.View() | layers.Transpose() | layers.Slice():
            return Role.MOVE
        case layers.Resize("nearest" | "linear") | layers.Extend(value=0):
            return Role.MOVE
        case layers.Concatenate():
            return Role.JOIN if variables(op) == [*op.operands] else None
        case _:
            return None if weights_of(op) is None else Role.PRODUCT


def _role_of_map(function: str, constants: Sequence[Values | None]) -> Role | None:
    is_variable = [values is None for values in constants]
    if function == "relu" or (function, is_variable) == ("clip", [True, False, False]):
        return Role.LIMIT
    if function in ("min", "max") and sum(is_variable) == 1:
        return Role.LIMIT
    if not all(values is None or np.isfinite(values).all() for values in constants):
        return None
    if function == "mul":
        return Role.GATE if all(is_variable) else Role.LINEAR
    is_scaling = function == "div" and constants[1] is not None and bool(constants[1].all())
    return Role.LINEAR if is_scaling or function in ("add", "sub", "neg") else None


def is_elementwise(op: LayerOp) -> bool:
    """Whether it applies one function to all the elements of its tensors."""
    constants = (values for values in map(known_values, op.operands) if values is not None)
    return isinstance(op.layer, layers.Map) and all(values.size == 1 for values in constants)


class Roles(dict[LayerOp, Role]):
    """Those of the layers that have one. `sources` has the tensor that each step of a curve is a function of."""

    def __init__(self, ops: Sequence[LayerOp]) -> None:
        super().__init__((op, role) for op in ops if (role := role_of(op)))
        self.sources = dict[SSAValue, SSAValue]()
        origins = dict[SSAValue, SSAValue]()
        for op in filter(is_elementwise, ops):
            own = variables(op)
            origin, *others = {origins.get(operand, operand) for operand in own} or {None}
            if origin is None or others or type_of(origin) != op.type._replace(element=F32):
                continue
            origins[op.result] = origin
            if op not in self or len(own) > 1 or own[0] in self.sources:
                self._note_curve(op, origin)

    def _note_curve(self, last: LayerOp, source: SSAValue) -> None:
        pending = [last.result]
        for tensor in pending:
            if tensor is not source and tensor not in self.sources:
                op = layer_op(tensor)
                self.sources[tensor], self[op] = source, Role.CURVE
                pending += variables(op)

    def of(self, tensor: SSAValue) -> Role | None:
        """That of the layer that gives it."""
        return self.get(tensor.owner) if isinstance(tensor.owner, LayerOp) and layer_of(tensor) else None
