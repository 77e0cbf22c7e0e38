"""Runs a network layer by layer."""

from collections.abc import Callable, Sequence

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from lamina.dialects.tensor import dims, meaning, options
from lamina.dialects.tensor.layers import Pipeline
from lamina.dialects.tensor.ops import LayerOp
from lamina.dialects.tensor.types import sizes_in, type_of
from lamina.errors import Error
from lamina.scalars import OPERATIONS, Values

CallPipeline = Callable[[str, Sequence[Values]], Sequence[Values]]


def run_network(function: FuncOp, arguments: Sequence[Values], call: CallPipeline) -> list[Values]:
    """The arguments are the inputs, and then the sizes."""
    types, (*ops, end) = [*map(type_of, function.args)], function.body.block.ops
    sizes = {name: int(value) for name, value in zip(sizes_in(types), arguments[len(types) :], strict=True)}
    tensors: dict[SSAValue, Values] = {
        name: np.asarray(data, type.element.dtype)
        for name, type, data in zip(function.args, types, arguments, strict=False)
    }
    last_user = {operand: op for op in (*ops, end) for operand in op.operands}
    for op in ops:
        assert isinstance(op, LayerOp)
        for needed in op.requirements:
            left, right = (np.array(dims.substituted(side, sizes)) for side in (needed.left, needed.right))
            if not OPERATIONS[needed.test](left, right):
                raise Error(needed.failure(op.label))
        layer, type = options.with_sizes(op.layer, sizes), type_of(op.result)
        operands = [tensors[operand] for operand in op.operands]
        if isinstance(layer, Pipeline):
            results = call(layer.callee, [*operands, *map(np.array, layer.sizes)])
            tensors[op.result] = results[layer.output].astype(type.element.dtype)
        else:
            tensors[op.result] = meaning.computed(layer, operands, type.with_sizes(sizes), op.label)
        for operand in {operand for operand in op.operands if last_user[operand] is op}:
            del tensors[operand]
    return [tensors[result] for result in end.operands]
