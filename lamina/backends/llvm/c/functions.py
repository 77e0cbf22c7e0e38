"""The functions that a header declares. They do for a C caller what `lamina.runtime` does for Python's."""

from collections.abc import Sequence
from itertools import accumulate, islice

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, TensorType, f16, f32, i1, i8, i32, i64
from xdsl.ir import Attribute, Block, SSAValue

from lamina.backends.llvm.c import cpu_check, extents, threads
from lamina.backends.llvm.c.arrays import Array, any_of, negated
from lamina.backends.llvm.c.interface import OUT_OF_MEMORY, WRONG_CPU, Argument, Interface
from lamina.backends.llvm.support.records import text
from lamina.dialects.upstream.llvm import POINTER
from lamina.passes import ops
from lamina.passes.llvm import slots
from lamina.passes.llvm.builder import FunctionBuilder, ModuleBuilder
from lamina.passes.llvm.function import STATUS
from lamina.runtime.native import ENTRY
from lamina.scalars import I64, Element
from lamina.target import Target

_CALL = "lamina.call"


def define(module: ModuleBuilder, interface: Interface, target: Target, errors: Sequence[str]) -> None:
    """`errors` are the messages for the entry point's own codes."""
    call = _Call(module, interface, target, errors)
    call.write()
    _define_form(module, interface, interface.name, interface.dense)
    if interface.has_strides:
        _define_form(module, interface, f"{interface.name}_strided", interface.strided)
    shared = {OUT_OF_MEMORY: "out of memory", WRONG_CPU: cpu_check.message(target), 0: "no error"}
    _define_error(module, interface.name, [*(shared[code] for code in sorted(shared)), *call.messages], min(shared))


def _type(argument: Argument) -> Attribute:
    return POINTER if argument.kind == "array" else ops.stored_type(argument.element)


def _define_form(module: ModuleBuilder, interface: Interface, name: str, arguments: Sequence[Argument]) -> None:
    b = FunctionBuilder(module, name, [*map(_type, arguments)], STATUS, exported=True)
    given = dict(zip(arguments, b.arguments, strict=True))
    is_dense = b.constant(arguments == interface.dense, i1)
    b.give(b.call(_CALL, [is_dense, *(given.get(argument, 0) for argument in interface.strided)], STATUS))


def _define_error(module: ModuleBuilder, name: str, messages: Sequence[str], first_code: int) -> None:
    parts = [
        message.replace("\0", " ").encode(errors="replace").decode() for message in (*messages, "unknown error code")
    ]
    starts = [0, *accumulate(len(part.encode()) + 1 for part in parts[:-1])]
    module.add_global("lamina.starts", DenseIntOrFPElementsAttr.from_list(TensorType(i32, [len(starts)]), starts), True)
    b = FunctionBuilder(module, f"{name}_error", [STATUS], POINTER, exported=True)
    position = b.call(
        "llvm.umin", [b.binary("sub", b.cast("sext", b.arguments[0], i64), first_code), len(messages)], i64
    )
    start = b.load(b.offset(b.address_of("lamina.starts"), position, i32), i32)
    b.give(b.offset(text(b, "\0".join(parts)), b.cast("zext", start, i64), i8))


class _Call:
    """`call(is_dense, *arguments of the strided form)`."""

    def __init__(self, module: ModuleBuilder, interface: Interface, target: Target, errors: Sequence[str]) -> None:
        self._interface, self._target, self.messages = interface, target, list(errors)
        self._b = b = FunctionBuilder(module, _CALL, [i1, *map(_type, interface.strided)], STATUS, inlinable=False)
        self._given = list(zip(interface.strided, b.arguments[1:], strict=True))
        self._live, self._exit = b.variable(b.null()), Block(arg_types=[STATUS])
        self._exhausted = [code for code, message in enumerate(errors, 1) if message.startswith("out of memory")]

    def write(self) -> None:
        b, signature = self._b, self._interface.signature
        self._leave_unless(cpu_check.passes(b, self._target), WRONG_CPU)
        scalars = self._scalars()
        arrays = self._arrays(scalars)
        values, copies = {label: [value] for label, (_, value) in scalars.items()}, list[tuple[Array, SSAValue]]()
        for array in arrays:
            is_written = self._interface.is_written(array.parameter)
            overlaps = any_of(b, [array.meets(other) for other in arrays if is_written and other is not array])
            if signature.is_plain:  # whose writes are meant to show through its other arguments
                self._require(negated(b, overlaps), f"`{array.parameter.name}` shares memory with another argument")
                values[array.parameter.name] = [array.address, *array.strides]
            else:
                values[array.parameter.name] = array.substitute(overlaps, self._allocate)
                copies += [(array, overlaps)] * is_written

        labels = (argument.label for argument in self._interface.dense)
        packed = [*(value for label in labels for value in values[label]), threads.count(b)]
        status = b.call(ENTRY, [slots.pack(b, packed)], STATUS)
        self._leave_unless(negated(b, any_of(b, [b.compare("eq", status, k) for k in self._exhausted])), OUT_OF_MEMORY)
        b.leave_unless(b.compare("eq", status, 0), self._exit, [status])
        for array, is_copied in copies:
            with b.when(is_copied):
                array.copy_from(values[array.parameter.name][0])
        b.jump(self._exit, [status])
        (status,) = b.start(self._exit)
        b.call_void("lamina_free_all", self._live)
        b.give(status)

    def _scalars(self) -> extents.Scalars:
        b, found = self._b, dict[str, tuple[Element, SSAValue]]()
        declared = {parameter.name: parameter.element for parameter in self._interface.signature.parameters}
        for argument, value in self._given:
            if argument.kind not in ("scalar", "size"):
                continue
            element = declared.get(argument.label, I64)
            if element is Element.f16:
                value = b.cast("fpext", b.cast("fptrunc", value, f16), f32)
            elif not element.is_float and value.type != i64:
                value = b.cast("sext" if element.dtype.kind == "i" else "zext", value, i64)
            if argument.kind == "size":
                self._require(b.compare("sge", value, 0), f"the size `{argument.label}` is negative")
            found[argument.label] = element, value
        return found

    def _arrays(self, scalars: extents.Scalars) -> list[Array]:
        b, declared, arrays = self._b, self._interface.arrays, list[Array]()
        lengths = iter(extents.computed(b, self._target, [n for p in declared for n in p.extents], scalars))
        for parameter in declared:
            address, *strides = (value for argument, value in self._given if argument.label == parameter.name)
            shape = list(islice(lengths, len(parameter.extents)))
            arrays.append(array := Array(b, self._target, self._require, parameter, address, shape))
            array.take_strides(strides, b.arguments[0], self._interface.is_written(parameter))
        return arrays

    def _allocate(self, count: SSAValue, size: int) -> SSAValue:
        block = self._b.call("lamina_allocate", [self._live, count, size], POINTER)
        self._leave_unless(self._b.compare("ne", block, self._b.null()), OUT_OF_MEMORY)
        return block

    def _require(self, condition: SSAValue, message: str) -> None:
        if message not in self.messages:
            self.messages.append(message)
        self._leave_unless(condition, 1 + self.messages.index(message))

    def _leave_unless(self, condition: SSAValue, code: int) -> None:
        self._b.leave_unless(condition, self._exit, [self._b.constant(code, STATUS)])
