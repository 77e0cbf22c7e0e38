"""Calls a plain function, whose memrefs are the caller's arrays, written in place."""

import ctypes
import functools
import struct
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple, Protocol

import numpy as np

from lamina.errors import Error, diagnostic
from lamina.runtime import arguments, memory
from lamina.runtime.artifact import Binary
from lamina.runtime.executable import Entry, slot_format
from lamina.runtime.memory import address
from lamina.scalars import Values
from lamina.signature import Parameter, Signature

AsArray = Callable[[str, Any], Any]

_MAX_PLANS = 64
_MAX_OVERLAP_WORK = 1 << 16


class Code(Protocol):
    """Keeps an entry point loaded."""

    address: int


class _Plan(NamedTuple):
    """For arrays of given types, shapes and flags. Two dense ones overlap if they are a hazard's distance apart."""

    is_dense: bool
    hazards: list[tuple[int, int, int, int]]
    last_slots: list[int]


class PlainKernel:
    """`link` loads the binary. `overlapping` compiles its variant for arguments that share memory, with any strides."""

    def __init__(
        self, binary: Binary, threads: int, link: Callable[[], Code], overlapping: Callable[[], "PlainKernel"]
    ) -> None:
        self.signature = signature = binary.signature
        self._errors, self._threads, self._overlapping = binary.errors, threads, functools.cache(overlapping)
        self._code = functools.cache(link)
        self._plans: dict[tuple[Any, ...], _Plan] = {}
        self._parameters = parameters = signature.parameters
        self._arrays = [index for index, parameter in enumerate(parameters) if parameter.memref]
        self._written = [index for index in self._arrays if parameters[index].written]
        self._rivals = [(a, b) for a, b in combinations(self._arrays, 2) if a in self._written or b in self._written]
        self._readers = [
            (i, arguments.scalar_reader(p, signless=True)) for i, p in enumerate(parameters) if not p.memref
        ]
        formats = "".join(slot_format(parameter, bool(parameter.memref)) for parameter in parameters)
        self._pack = struct.Struct("=" + formats + "q" * (len(signature.outputs) + len(signature.sizes) + 1)).pack

    def call(self, positional: Sequence[Any], named: Mapping[str, Any], out: Any) -> Any:
        """Gives nothing, the one result or a tuple of several.

        This is every warm call's path, so whatever depends only on the arrays' layouts is left to the plan.
        """
        if named or out is not None or len(positional) != len(self._parameters):
            positional = in_order(self.signature, positional, named, out)
        slots = [*positional]
        layouts: list[Any] = []
        for index, read in self._readers:
            slots[index] = read(slots[index])
        for index in self._arrays:
            array: Values = slots[index]
            if type(array) is not np.ndarray:
                return self.call([*map(_as_operand, self._parameters, positional)], {}, None)
            layouts += array.shape, array.dtype, array.flags.num
            slots[index] = address(array)
        is_dense, hazards, last = self._plans.get(key := tuple(layouts)) or self._plan(key, positional)
        for a, b, least, greatest in hazards:
            if least < slots[a] - slots[b] < greatest:
                is_dense = False
        try:
            if not is_dense:
                return self._run_anyhow(positional, slots)
            if self.signature.outputs:
                return self._run(slots, last, positional)
        except MemoryError as problem:
            raise Error(f"`{self.signature.name}` ran out of memory: {problem}") from None
        if code := self._entry(self._pack(*slots, *last)):
            raise Error(self._errors[code - 1])
        return None

    def _plan(self, key: tuple[Any, ...], operands: Sequence[Any]) -> _Plan:
        for index in self._arrays:
            check_array(self._parameters[index], operands[index])
        if len(self._plans) >= _MAX_PLANS:
            self._plans.clear()
        plan = self._plans[key] = _Plan(
            all(_is_dense(operands[index]) and not self._parameters[index].strided_axes for index in self._arrays),
            [(a, b, -operands[a].nbytes, operands[b].nbytes) for a, b in self._rivals],
            self._last_slots(operands),
        )
        return plan

    def _last_slots(self, operands: Sequence[Any]) -> list[int]:
        extents = (
            pair for k in self._arrays for pair in zip(self._parameters[k].extents, operands[k].shape, strict=True)
        )
        return [*(found for declared, found in extents if isinstance(declared, str)), self._threads]

    def _run_anyhow(self, operands: Sequence[Any], scalars: Sequence[Any]) -> Any:
        """Arrays that share memory stay where they are. Any others that are not dense are copied, there and back."""
        shared = {index for pair in self._rivals if _overlap(*(operands[k] for k in pair)) for index in pair}
        shared.update(index for index in self._written if memory.may_overlap_itself(operands[index]))
        kernel, used, slots = self._overlapping() if shared else self, list(operands), list[Any]()
        for index, (parameter, array) in enumerate(zip(kernel._parameters, operands, strict=True)):
            if not parameter.memref:
                slots.append(scalars[index])
                continue
            if index in shared and not (array.dtype.isnative and array.flags.aligned):
                cause = f"`{parameter.name}` overlaps an argument, and is misaligned or byte-swapped"
                raise Error(diagnostic(cause, help="pass a copy"))
            if index not in shared and not _is_dense(array):
                array = used[index] = array.astype(array.dtype.newbyteorder("="), order="C")
            slots += address(array), *(stride // array.itemsize for stride in array.strides[: parameter.strided_axes])
        try:
            return kernel._run(slots, self._last_slots(operands), operands)
        finally:
            for index in self._written:
                if used[index] is not operands[index]:
                    np.copyto(operands[index], used[index])

    def _run(self, first: Sequence[Any], last: Sequence[int], operands: Sequence[Any]) -> Any:
        """With these slots before and after those of the outputs."""
        outputs = self.signature.outputs
        places = [np.zeros(1 + len(p.extents), np.int64) if p.memref else np.empty(1, p.element.dtype) for p in outputs]
        try:
            if code := self._entry(self._pack(*first, *map(address, places), *last)):
                raise Error(self._errors[code - 1])
            results = [self._result(*pair, operands) for pair in zip(outputs, places, strict=True)]
        finally:
            for output, place in zip(outputs, places, strict=True):
                if output.memref:
                    _free()(int(place[0]))
        return tuple(results) if len(results) > 1 else next(iter(results), None)

    @functools.cached_property
    def _entry(self) -> Callable[[bytes], int]:
        return Entry(self._code().address)

    def _result(self, output: Parameter, place: Values, operands: Sequence[Any]) -> Any:
        if not output.memref:
            return place[0]
        if same := [k for k, parameter in enumerate(self._parameters) if parameter.name == output.name]:
            return operands[same[0]]
        block, place[0] = _Block(output, *place.tolist()), 0
        try:
            return np.asarray(block)
        except ValueError as problem:
            raise Error(f"`{self.signature.name}` returns a memref that NumPy cannot hold: {problem}") from None


class _Block:
    """Owns a returned memref's memory, for as long as an array shows it."""

    def __init__(self, output: Parameter, address: int, *shape: int) -> None:
        self._address, self._free = address, _free()
        typestr = output.element.dtype.str
        self.__array_interface__ = {"version": 3, "data": (address, False), "shape": shape, "typestr": typestr}

    def __del__(self) -> None:
        self._free(self._address)


@functools.cache
def _free() -> Callable[[int], None]:
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(("free", ctypes.CDLL(None)))


def in_order(signature: Signature, positional: Sequence[Any], named: Mapping[str, Any], out: Any) -> list[Any]:
    """`out` is just another argument's name."""
    return arguments.in_order(signature, positional, named if out is None else {**named, "out": out})


def checked(signature: Signature, values: Sequence[Any], as_array: AsArray = arguments.as_array) -> list[Any]:
    """The arguments as NumPy's arrays and Python's numbers."""
    found = [_as_operand(*pair, as_array) for pair in zip(signature.parameters, values, strict=True)]
    for index, parameter in enumerate(signature.parameters):
        if parameter.memref:
            check_array(parameter, found[index])
        else:
            found[index] = arguments.scalar_reader(parameter, signless=True)(found[index])
    return found


def shares_memory(signature: Signature, values: Sequence[Any]) -> bool:
    """Whether an array that is written overlaps another, or itself."""
    arrays = [(value, p.written) for p, value in zip(signature.parameters, values, strict=True) if p.memref]
    is_shared = any((a[1] or b[1]) and _overlap(a[0], b[0]) for a, b in combinations(arrays, 2))
    return is_shared or any(is_written and memory.may_overlap_itself(array) for array, is_written in arrays)


def _as_operand(parameter: Parameter, value: Any, as_array: AsArray = arguments.as_array) -> Any:
    if parameter.written and isinstance(value, np.generic):
        cause = f"`{parameter.name}` is written in place, which a NumPy scalar cannot be"
        raise Error(diagnostic(cause, help="pass an array with no axes, as `np.array(value)` makes"))
    return as_array(parameter.name, value) if parameter.memref else value


def check_array(parameter: Parameter, array: Values) -> None:
    """Upstream's integers have no sign, so an unsigned array will do as well as a signed one."""
    found, wanted = array.dtype, parameter.element.dtype
    has_type = (found.kind.replace("u", "i"), found.itemsize) == (wanted.kind, wanted.itemsize)
    extents = zip(parameter.extents, array.shape, strict=True)
    if not has_type or array.ndim != len(parameter.extents) or any(isinstance(n, int) and n != m for n, m in extents):
        cause = f"`{parameter.name}` must be {arguments.describe_type(parameter)}, found {found}{list(array.shape)}"
        raise Error(diagnostic(cause, help=None if has_type else f"nothing is converted silently: make it {wanted}"))
    if parameter.written and not array.flags.writeable:
        cause = f"the array given for `{parameter.name}` is read-only, and the function writes to it"
        raise Error(diagnostic(cause, help="pass a writable one"))


def _is_dense(array: Values) -> bool:
    return array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative


def _overlap(a: Values, b: Values) -> bool:
    return np.may_share_memory(a, b, max_work=_MAX_OVERLAP_WORK)  # pyright: ignore[reportArgumentType, reportCallIssue]
