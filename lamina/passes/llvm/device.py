"""Converts the host's `gpu` ops to requests of the runtime. A buffer on the device is a number in a pointer."""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects import memref
from xdsl.dialects.builtin import MemRefType, SymbolRefAttr, i64
from xdsl.ir import Operation, SSAValue

from lamina.dialects.upstream import gpu, gpu_kernels
from lamina.dialects.upstream.defining import bits_of, kind_of, lanes_of
from lamina.dialects.upstream.llvm import POINTER
from lamina.dialects.verify import InvalidOp
from lamina.passes.llvm import memory, slots
from lamina.passes.llvm.builder import Operand
from lamina.passes.llvm.function import Function, Rule, symbol
from lamina.runtime.opencl import protocol


def reference_to(kernel: gpu_kernels.FuncOp) -> str:
    return str(SymbolRefAttr(cast(gpu_kernels.ModuleOp, kernel.parent_op()).sym_name, [kernel.sym_name]))


def _request(function: Function, *fields: Operand) -> SSAValue:
    request = slots.pack(function, [*map(function.value, fields)])
    answer = function.call(protocol.SYMBOL, [function.runner, request], i64)
    function.fail_unless(function.compare("ne", answer, 0), "the device failed")
    return answer


def _element_bytes(buffer: SSAValue) -> int:
    return max(bits_of(cast(MemRefType, buffer.type).element_type) // 8, 1)


def _bytes(op: Operation, buffer: SSAValue) -> int:
    if not (type := cast(MemRefType, buffer.type)).has_static_shape():
        raise InvalidOp(op, "expected a buffer of constant size")
    return type.element_count() * _element_bytes(buffer)


def _is_on_host(buffer: SSAValue) -> bool:
    return isinstance(buffer.owner, Operation) and buffer.owner.name == "memref.alloc"


def _expect_places(op: Operation, on_host: Sequence[SSAValue] = ()) -> None:
    for buffer in (operand for operand in op.operands if isinstance(operand.type, MemRefType)):
        if _is_on_host(buffer) != (buffer in on_host):
            place = "the host's memory, from `memref.alloc`" if buffer in on_host else "the device's memory"
            raise InvalidOp(op, f"expected a buffer in {place}")


def _alloc(function: Function, op: Operation, *size: SSAValue) -> SSAValue:
    element_bytes = _element_bytes(buffer := op.results[0])
    count = size[0] if size else _bytes(op, buffer) // element_bytes
    return function.cast("inttoptr", _request(function, protocol.ALLOCATE, count, element_bytes), POINTER)


def _dealloc(function: Function, op: Operation, buffer: SSAValue) -> None:
    _expect_places(op)
    _request(function, protocol.FREE, buffer)


def _get_global(function: Function, op: memref.GetGlobalOp) -> SSAValue:
    address = function.address_of(symbol(op.name_.string_value()))
    return function.cast("inttoptr", _request(function, protocol.CONSTANT, address, _bytes(op, op.results[0])), POINTER)


def _memcpy(function: Function, op: Operation, address: SSAValue, buffer: SSAValue) -> None:
    _expect_places(op, on_host=op.operands[:1])
    _request(function, protocol.READ, address, _bytes(op, op.operands[0]), buffer)


def _launch(function: Function, op: gpu.LaunchFuncOp, *operands: SSAValue) -> None:
    _expect_places(op)
    if any(lanes_of(value.type) for value in operands):
        raise InvalidOp(op, "cannot pass a vector")
    number = function.program.kernels[str(op.kernel)]
    is_narrow = [value.type != POINTER and kind_of(value.type) == "integer" and value.type != i64 for value in operands]
    widened = (function.cast("zext", v, i64) if narrow else v for v, narrow in zip(operands, is_narrow, strict=True))
    _request(function, protocol.LAUNCH, number, *widened)


def _on_host(rule: Rule) -> Rule:
    def checked(function: Function, op: Operation, *operands: SSAValue) -> SSAValue | Sequence[SSAValue] | None:
        _expect_places(op, on_host=op.operands)
        return rule(function, op, *operands)

    return checked


RULES: dict[str, Rule] = {
    **{name: _on_host(rule) for name, rule in memory.RULES.items() if name != "memref.cast"},
    "memref.cast": memory.RULES["memref.cast"],
    "memref.get_global": _get_global,
    "gpu.alloc": _alloc,
    "gpu.dealloc": _dealloc,
    "gpu.memcpy": _memcpy,
    "gpu.launch_func": _launch,
}
