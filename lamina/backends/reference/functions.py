"""Runs a program's statements in order: stages, updates, assertions, calls, nodes and `repeat`."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp
from xdsl.ir import Block, Operation, SSAValue

from lamina.backends.reference.arrays import Bounded, Unbounded
from lamina.backends.reference.expressions import Expressions
from lamina.backends.reference.networks import run_network
from lamina.backends.reference.updates import Update
from lamina.backends.reference.values import SOUND, Failure, Scope, Value, fails, require
from lamina.dialects import blobs, facts
from lamina.dialects.hpvm import CopyOp, NodeOp, RepeatOp
from lamina.dialects.image import (
    ELEMENTS,
    ArrayType,
    AssertOp,
    LaunchOp,
    ShapedOp,
    StageOp,
    TableOp,
    UpdateOp,
    WeightsOp,
    array_type,
    kernels_in,
)
from lamina.dialects.symbols import functions_of
from lamina.dialects.tensor.building import is_network
from lamina.dialects.tensor.ops import RunOp
from lamina.errors import Error, diagnostic
from lamina.scalars import Values

_POINTS_AT_ONCE = 2**16
_MOST_POINTS = 2**56  # more than any memory holds, and less than what NumPy refuses with a `ValueError`

Item = Value | Bounded | Unbounded


def evaluate(module: ModuleOp, arguments: Sequence[Values | np.generic], sizes: Sequence[int]) -> list[Values]:
    """The outputs of the module's entry point. A scalar argument is a NumPy scalar of its value type."""
    program = _Program(module)
    signature = facts.signature(module)
    given = [*arguments, *map(np.int64, sizes)]
    try:
        with np.errstate(all="ignore"):
            results = program.call(signature.name, [*map(np.asarray, given)])
            return [np.array(data, out.element.dtype) for data, out in zip(results, signature.outputs, strict=True)]
    except Failure as failure:
        raise Error(facts.get(module, facts.ERRORS)[failure.error]) from None
    except MemoryError:
        cause = "the `reference` target ran out of memory"
        raise Error(diagnostic(cause, help="use smaller inputs, or the `cpu` target")) from None


def _argument(name: SSAValue, data: Values) -> Item:
    if isinstance(name.type, ArrayType):
        return _array(name, data)
    return Value(data.astype(ELEMENTS[name.type].dtype))


def _array(name: SSAValue, data: Values) -> Bounded:
    return Bounded.sound(data.astype(array_type(name).element.reads_as.dtype))


def _needed(item: Item) -> Values:
    assert not isinstance(item, Unbounded)
    require(item.fault)
    return item.data


class _Program:
    def __init__(self, module: ModuleOp) -> None:
        self.functions = functions_of(module)
        self._kernels = kernels_in(module)
        self._expressions = Expressions(facts.get(module, facts.STRICT_FP, False))
        self._arrays = self._expressions.arrays

    def call(self, name: str, arguments: Sequence[Values]) -> list[Values]:
        """Runs a pipeline or a network on whole arrays, and needs all of its results."""
        function = self.functions[name]
        if is_network(function):
            return run_network(function, arguments, self.call)
        items = [_argument(argument, data) for argument, data in zip(function.args, arguments, strict=True)]
        return [_needed(result) for result in self.run(function.body.block, items, Scope())]

    def run(self, block: Block, arguments: Sequence[Item], outer: Scope) -> list[Item]:
        """The operands of the block's terminator."""
        scope = outer.branch(np.arange(1))
        self._bind(block.args, arguments, scope)
        *body, end = block.ops
        for op in body:
            self._statement(op, scope)
        return self._items(end.operands, scope)

    def _bind(self, names: Sequence[SSAValue], items: Sequence[Item], scope: Scope) -> None:
        for name, item in zip(names, items, strict=True):
            if isinstance(item, Value):
                scope[name] = item
            else:
                self._arrays[name] = item

    def _items(self, names: Sequence[SSAValue], scope: Scope) -> list[Item]:
        return [self._arrays[name] if isinstance(name.type, ArrayType) else scope[name] for name in names]

    def _statement(self, op: Operation, scope: Scope) -> None:
        match op:
            case ShapedOp():
                self._arrays[op.result] = self._arrays[op.source]
            case TableOp():
                table = cast(Any, op).values
                data = np.array(table.get_values(), array_type(op.result).element.dtype)
                self._arrays[op.result] = Bounded.sound(data.reshape(table.get_shape()))
            case StageOp() if len(op.extents) < array_type(op.result).rank:
                self._arrays[op.result] = Unbounded(op, scope)
            case StageOp():
                self._arrays[op.result] = self._whole_stage(op, scope)
            case UpdateOp():
                source = self._arrays[op.source]
                assert isinstance(source, Bounded)
                self._arrays[op.result] = Update(op, source, self._expressions).run(scope)
            case AssertOp():
                require(fails(~scope[op.condition].needed(), op.error))
            case CallOp():
                callee = self.functions[op.callee.string_value()].body.block
                self._bind(op.results, self.run(callee, self._items(op.operands, scope), Scope()), scope)
            case RunOp():
                results = self.call(op.callee.string_value(), [*map(_needed, self._items(op.operands, scope))])
                self._bind(op.results, [*map(_argument, op.results, results)], scope)
            case WeightsOp():
                self._arrays[op.result] = _array(op.result, blobs.values_of(blobs.name_of(op) or ""))
            case LaunchOp():
                self._arrays[op.result] = self._launch(op, scope)
            case NodeOp():
                self._bind(op.results, self.run(op.body.block, self._items(op.operands, scope), Scope()), scope)
            case CopyOp():
                pass
            case RepeatOp():
                self._bind(op.results, self._repeat(op, scope), scope)
            case _:
                self._expressions.define(op, scope)

    def _launch(self, op: LaunchOp, scope: Scope) -> Bounded:
        shape, kernel = (
            [scope[extent].needed().item() for extent in op.extents],
            self._kernels[op.kernel.string_value()],
        )
        if 0 in shape:
            return _array(op.result, np.zeros(shape))
        signature, given = facts.signature(kernel), [*map(_needed, self._items(op.inputs, scope))]
        sizes = dict(zip(signature.sizes, given[len(signature.parameters) :], strict=True))
        shapes = ([n if isinstance(n, int) else int(sizes[str(n)]) for n in p.extents] for p in signature.parameters)
        arguments = [*map(np.reshape, given, shapes), *sizes.values()]
        return _array(op.result, _Program(kernel).call(signature.name, arguments)[0].reshape(shape))

    def _whole_stage(self, op: StageOp, scope: Scope) -> Bounded:
        shape = tuple(max(scope[extent].needed().item(), 0) for extent in op.extents)
        size = math.prod(shape)
        if size > _MOST_POINTS:
            raise MemoryError
        data, fault = np.empty(size, array_type(op.result).element.reads_as.dtype), np.full(size, SOUND)
        for first in range(0, size, _POINTS_AT_ONCE):
            places = np.arange(first, min(first + _POINTS_AT_ONCE, size))
            indices = np.unravel_index(places, shape) if shape else ()
            data[places], fault[places] = self._expressions.elements(op, scope, indices)
        return Bounded(data.reshape(shape), fault.reshape(shape))

    def _repeat(self, op: RepeatOp, scope: Scope) -> list[Item]:
        count, state = scope[op.count].needed().item(), self._items([op.condition, *op.initial], scope)
        round = 0
        while True:
            goes_on, *_ = map(_needed, state)
            if round >= count or not goes_on.item():
                return state[1:]
            state = self.run(op.body.block, [Value(np.array(round)), *state[1:]], scope)
            round += 1
