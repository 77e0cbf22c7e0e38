"""Calls machine code on arrays: where they lie if it can, and through dense copies otherwise."""

import ctypes
import struct
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from lamina.errors import Error
from lamina.runtime import memory
from lamina.runtime.extents import Extents
from lamina.runtime.kernel import Plan
from lamina.runtime.memory import address
from lamina.runtime.views import Copier
from lamina.scalars import F32, F64, Values
from lamina.signature import Parameter, Signature

Entry = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_char_p)  # releases the GIL
_FLOAT_SLOTS = {F32: "f4x", F64: "d"}


def slot_format(declared: Parameter, is_array: bool) -> str:
    """For `struct`."""
    return "q" * (1 + declared.strided_axes) if is_array else _FLOAT_SLOTS.get(declared.element.reads_as, "q")


class Executable:
    """The entry point at `entry`, which stays valid while `owner` lives. `signature.py` describes its slots."""

    def __init__(
        self, signature: Signature, errors: Sequence[str], entry: int, owner: object, threads: int, copier: Copier
    ) -> None:
        self._copier = copier
        self._errors, self._entry, self._owner, self._threads = errors, Entry(entry), owner, threads
        self._declared = (*signature.parameters, *signature.outputs)
        self._inputs = len(signature.parameters)
        self._outputs = range(self._inputs, len(self._declared))
        self._arrays = [i for i, declared in enumerate(self._declared) if declared.extents or i in self._outputs]
        self._first_slots = [0, *accumulate(1 + declared.strided_axes for declared in self._declared)]
        formats = [slot_format(declared, i in self._arrays) for i, declared in enumerate(self._declared)]
        self._pack = struct.Struct("=" + "".join(formats) + "q" * (len(signature.sizes) + 1)).pack

    def plan(self, operands: Sequence[Any], extents: Extents) -> Plan:
        """The quick way where the layouts allow it. Only overlaps, which depend on addresses, are left to each call."""
        given = [i for i in self._arrays if operands[i] is not None]
        if any(0 in shape for shape in extents.outputs) or not all(self._is_usable(i, operands[i]) for i in given):
            return lambda operands: self._run_on_copies(operands, extents)

        fresh = [
            (i, memory.allocator(shape, self._declared[i].element.dtype))
            for i, shape in zip(self._outputs, extents.outputs, strict=True)
            if i not in given
        ]
        template = self._slots(operands, extents)
        arrays = [(i, self._first_slots[i]) for i in self._arrays]
        scalars = [(i, self._first_slots[i]) for i in range(self._inputs) if i not in self._arrays]
        spans = {i: memory.span(operands[i]) for i in given}
        # Two arrays can overlap only if the difference of their addresses lies strictly between these bounds.
        hazards = [
            (self._first_slots[a], self._first_slots[b], spans[b][0] - spans[a][1], spans[b][1] - spans[a][0])
            for a in given
            for b in given
            if a < b and b in self._outputs
        ]
        entry, pack = self._entry, self._pack

        def run(operands: list[Any]) -> None:
            for index, allocate in fresh:
                operands[index] = allocate()
            slots = template.copy()
            for index, slot in arrays:
                slots[slot] = address(operands[index])
            for index, slot in scalars:
                slots[slot] = operands[index]
            for a, b, least, greatest in hazards:
                if least < slots[a] - slots[b] < greatest:
                    return self._run_on_copies(operands, extents)
            if code := entry(pack(*slots)):
                raise Error(self._errors[code - 1])
            return None

        return run

    def _is_usable(self, index: int, array: Values) -> bool:
        if not array.size or not memory.has_dense_rows(self._declared[index], array):
            return False
        return index < self._inputs or not memory.may_overlap_itself(array)

    def _slots(self, operands: Sequence[Any], extents: Extents) -> list[Any]:
        """An output that is None will be dense, and has no address yet."""
        slots: list[Any] = []
        for index, (declared, operand) in enumerate(zip(self._declared, operands, strict=True)):
            if index not in self._arrays:
                slots.append(operand)
            elif operand is None:
                slots += 0, *memory.dense_strides(extents.outputs[index - self._inputs])[: declared.strided_axes]
            else:
                slots += address(operand), *(s // operand.itemsize for s in operand.strides[: declared.strided_axes])
        return [*slots, *extents.sizes, self._threads]

    def _run_on_copies(self, operands: list[Any], extents: Extents) -> None:
        """Handles any layout. Results that cannot be computed in place are copied there afterwards, in order."""
        used = list(operands)
        for index, shape in zip(self._outputs, extents.outputs, strict=True):
            allocate = memory.allocator(shape, self._declared[index].element.dtype)
            if operands[index] is None:
                used[index] = operands[index] = allocate()
            elif not self._is_usable(index, operands[index]) or self._meets_another(index, operands):
                used[index] = allocate()
        results = used[self._inputs :]
        for index in self._arrays:
            used[index] = self._readable(self._declared[index], used[index])

        if code := self._entry(self._pack(*self._slots(used, extents))):
            raise Error(self._errors[code - 1])
        for out, result in zip(operands[self._inputs :], results, strict=True):
            if out is not result:
                np.copyto(out, result)

    def _meets_another(self, index: int, operands: Sequence[Any]) -> bool:
        others = (operands[i] for i in self._arrays if i != index and operands[i] is not None)
        return any(np.may_share_memory(operands[index], other) for other in others)

    def _readable(self, declared: Parameter, array: Values) -> Values:
        if not array.size:
            return memory.stand_in(declared, array.shape)
        return array if memory.has_dense_rows(declared, array) else self._copier.dense(array)
