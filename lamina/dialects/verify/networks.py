"""The rules of the `tensor` level that involve more than one op."""

import math
from collections.abc import Mapping

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation

from lamina.dialects import blobs
from lamina.dialects.checks import expect, expect_count, expect_types, fail
from lamina.dialects.image import ArrayType
from lamina.dialects.tensor import dims
from lamina.dialects.tensor.building import is_network
from lamina.dialects.tensor.layers import Pipeline, Weights
from lamina.dialects.tensor.ops import LayerOp, RunOp
from lamina.dialects.tensor.options import sizes_of
from lamina.dialects.tensor.types import as_arguments, from_attribute, sizes_in, type_of
from lamina.dialects.verify.invalid import blaming
from lamina.extensions import added


def check_network(function: FuncOp, functions: Mapping[str, FuncOp]) -> None:
    with blaming(function):
        expect_count(function.body.blocks, 1, "block")
        inputs = [*map(type_of, function.args)]
        sizes = set(sizes_in(inputs))
        _expect_bound({name for type in inputs for extent in type.shape for name in dims.names_in(extent)}, sizes)
    for op in function.body.ops:
        with blaming(op):
            if not isinstance(op, LayerOp):
                expect(isinstance(op, ReturnOp) or bool(added.owner("dialects", op.dialect_name())), "a layer", op.name)
                continue
            _expect_bound(sizes_of(op.layer), sizes)
            match op.layer:
                case Pipeline(name, given, output, element, shape):
                    callee = _callee(name, functions, wants_network=False)
                    found = as_arguments([*map(type_of, op.operands)], len(given))
                    expect_types(callee.args, found, f"that @{name} takes arguments")
                    outputs = callee.function_type.outputs.data[output : output + 1]
                    expect(outputs == (ArrayType.of(element, len(shape)),), f"an output of @{name}", op.result.type)
                case Weights():
                    blobs.expect_alike(op, op.type.element, math.prod(op.type.fixed_shape))
                case _:
                    pass


def check_run(op: Operation, functions: Mapping[str, FuncOp]) -> None:
    if isinstance(op, RunOp):
        type = _callee(op.callee.string_value(), functions, wants_network=True).function_type
        inputs, outputs = ([*map(from_attribute, types)] for types in (type.inputs, type.outputs))
        expect_types(op.operands, as_arguments(inputs, len(sizes_in(inputs))), "arguments")
        expect_types(op.results, [ArrayType.of(output.element, output.rank) for output in outputs], "results")


def _expect_bound(used: set[str], sizes: set[str]) -> None:
    expect(used <= sizes, "sizes that are extents of the inputs", ", ".join(sorted(used - sizes)))


def _callee(name: str, functions: Mapping[str, FuncOp], wants_network: bool) -> FuncOp:
    if (callee := functions.get(name)) is None or is_network(callee) != wants_network:
        fail("a network to call" if wants_network else "a pipeline to call", f"@{name}")
    return callee
