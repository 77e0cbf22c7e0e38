"""A program for fixed element types: checks each call's arguments and hands them to whatever computes it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from lamina.errors import Error, diagnostic
from lamina.runtime import arguments, extents
from lamina.runtime.extents import Extents
from lamina.scalars import Values
from lamina.signature import Signature

Plan = Callable[[list[Any]], None]
"""Computes a call. Its operands are the parameters, then the outputs; it replaces each None by a new array."""

Planner = Callable[[Sequence[Any], Extents], Plan]
"""Makes the plan for checked operands, which serves any others of the same types, shapes and strides."""

_MAX_PLANS = 64


class Kernel:
    def __init__(
        self, signature: Signature, planner: Planner, as_array: Callable[[str, Any], Values] = arguments.as_array
    ) -> None:
        self.signature, self.planner, self.as_array = signature, planner, as_array
        self._plans: dict[tuple[Any, ...], Plan] = {}
        parameters, outputs = signature.parameters, signature.outputs
        self._names = [operand.name for operand in (*parameters, *outputs)]
        self._inputs, self._no_outs = len(parameters), [None] * len(outputs)
        self._arrays = [index for index, parameter in enumerate(parameters) if parameter.extents]
        self._arrays_and_outs = [*self._arrays, *range(len(parameters), len(self._names))]
        self._readers = [(index, arguments.scalar_reader(p)) for index, p in enumerate(parameters) if not p.extents]
        in_extents = {name for operand in (*parameters, *outputs) for name in extents.names_in(operand.extents)}
        self._shaping_scalars = [index for index, _ in self._readers if self._names[index] in in_extents]
        self._gives_one_array = len(outputs) == 1 and bool(outputs[0].extents)

    def call(self, positional: Sequence[Any], named: Mapping[str, Any], out: Any) -> Any:
        """This is every warm call's path, so whatever depends only on the arrays' layouts is left to the plan."""
        if named or len(positional) != self._inputs:
            positional = arguments.in_order(self.signature, positional, named)
        operands: list[Any]
        if out is None:
            operands, arrays = [*positional, *self._no_outs], self._arrays
        elif self._gives_one_array and type(out) is np.ndarray:
            operands, arrays = [*positional, out], self._arrays_and_outs
        else:
            operands, arrays = [*positional, *self._one_for_each_output(out)], self._arrays_and_outs

        for index, read in self._readers:
            operands[index] = read(operands[index])
        layouts: list[Any] = []
        for index in arrays:
            array: Values = operands[index]
            if type(array) is not np.ndarray:
                array = operands[index] = self.as_array(self._names[index], array)
            layouts += array.shape, array.strides, array.dtype, array.flags.num
        for index in self._shaping_scalars:
            layouts.append(operands[index])

        try:
            key = tuple(layouts)
            (self._plans.get(key) or self._plan(key, operands))(operands)
        except MemoryError as problem:
            raise Error(f"`{self.signature.name}` ran out of memory: {problem}") from None
        if self._gives_one_array:
            return operands[-1]
        results = [array if array.ndim else array[()] for array in operands[self._inputs :]]
        return tuple(results) if len(results) > 1 else next(iter(results), None)

    def call_for_frames_like(
        self, first: Values, named: Mapping[str, Any], otherwise: Callable[[Any], Any]
    ) -> Callable[[Any], Any]:
        """A call whose other arguments are checked once. It leaves to `otherwise` a first one of any other layout."""
        operands = [*arguments.in_order(self.signature, [first], named), None]
        is_plain = self._arrays[:1] == [0] and all(type(operands[index]) is np.ndarray for index in self._arrays)
        if not (is_plain and self._gives_one_array):
            return otherwise
        for index, read in self._readers:
            operands[index] = read(operands[index])
        try:
            plan = self.planner(operands, extents.resolve(self.signature, operands[:-1], [None]))
        except MemoryError:
            return otherwise
        rest, shape, strides, dtype, flags = operands[1:], first.shape, first.strides, first.dtype, first.flags.num

        def call(a: Any) -> Any:
            if (
                type(a) is np.ndarray
                and a.shape == shape
                and a.strides == strides
                and a.dtype is dtype
                and a.flags.num == flags
            ):
                try:
                    plan(given := [a, *rest])
                except MemoryError:
                    return otherwise(a)
                return given[-1]
            return otherwise(a)

        return call

    def _one_for_each_output(self, out: Any) -> Sequence[Any]:
        outs = cast(Sequence[Any], out) if isinstance(out, tuple | list) else [out]
        if len(outs) != len(self._no_outs):
            wanted = arguments.count(len(self._no_outs), "output")
            cause = f"`{self.signature.name}` has {wanted}, but `out` holds {arguments.count(len(outs), 'value')}"
            way_out = f"give a tuple with an array for each of: {', '.join(self._names[self._inputs :])}"
            raise Error(diagnostic(cause, help=way_out))
        return outs

    def _plan(self, key: tuple[Any, ...], operands: Sequence[Any]) -> Plan:
        values, outs = operands[: self._inputs], operands[self._inputs :]
        resolved = extents.resolve(self.signature, values, outs)
        for output, array in zip(self.signature.outputs, outs, strict=True):
            if array is not None and not array.flags.writeable:
                raise Error(diagnostic(f"the array given for `{output.name}` is read-only", help="pass a writable one"))
        if len(self._plans) >= _MAX_PLANS:
            self._plans.clear()
        plan = self._plans[key] = self.planner(operands, resolved)
        return plan
