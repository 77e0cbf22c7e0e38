"""Converts allocations, and the `memref` and `vector` ops that touch memory."""

from typing import cast

from xdsl.dialects import llvm, memref
from xdsl.dialects.builtin import MemRefType, i8, i32, i64
from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from lamina.dialects import facts
from lamina.dialects.upstream.defining import ATOMIC_KINDS, bits_of, constant_of, kind_of
from lamina.dialects.upstream.memref import AtomicRmwOp, PrefetchOp
from lamina.dialects.verify.invalid import message_at
from lamina.errors import diagnostic
from lamina.passes.llvm.function import Function, Rule, converted, result_type, symbol, unsupported
from lamina.passes.llvm.hexagon import loads
from lamina.target import CACHE_LINE_BYTES, STACK_BUFFER_BYTES

OUT_OF_MEMORY = diagnostic(
    "out of memory for the program's intermediate arrays", help="use smaller inputs, or smaller extents"
)
_ATOMICS = {
    "addi": "add",
    "andi": "_and",
    "ori": "_or",
    "xori": "_xor",
    "assign": "xchg",
    "mins": "min",
    "maxs": "max",
    "minu": "umin",
    "maxu": "umax",
}
_STACK_BYTES = 64 << 10  # in one function
# The ops through which a buffer gets a second name, so that it is no longer plain what a `memref.dealloc` frees.
_RENAMING = ("scf.for", "scf.while", "scf.yield", "scf.condition", "arith.select", "cf.br", "cf.cond_br", "cf.switch")


def _element(buffer: SSAValue) -> Attribute:
    return converted(cast(MemRefType, buffer.type).element_type)


def _alloc(function: Function, op: Operation, *size: SSAValue) -> SSAValue:
    buffer, type = op.results[0], result_type(op)
    element = _element(buffer)
    element_bytes = max(bits_of(element) // 8, 1)
    count = constant_of(op.operands[0]) if size else cast(MemRefType, buffer.type).get_shape()[0]

    if facts.get(op, facts.RETURNED):
        request = [CACHE_LINE_BYTES, _bytes(function, size[0], element_bytes)]
        return _checked(function, op, function.call("aligned_alloc", request, type, allocates=True))

    room = min(STACK_BUFFER_BYTES, _STACK_BYTES - function.stack_bytes)
    fits = count is not None and 0 <= count * element_bytes <= room and not facts.get(op, facts.HEAP)
    if fits and not any(use.operation.name in _RENAMING for use in buffer.uses):
        assert count is not None
        function.stack_bytes += max(count * element_bytes, CACHE_LINE_BYTES)
        return function.stack_slot(element, count, CACHE_LINE_BYTES)

    arguments = [function.live_allocations(), size[0] if size else count or 0, element_bytes]
    return _checked(function, op, function.call("lamina_allocate", arguments, type, allocates=True))


def _bytes(function: Function, count: SSAValue, element_bytes: int) -> SSAValue:
    """Whole cache lines, and never none, for which `aligned_alloc` may give null."""
    lines = function.binary("and", function.binary("mul", count, element_bytes), -CACHE_LINE_BYTES)
    return function.binary("add", lines, CACHE_LINE_BYTES)


def _checked(function: Function, op: Operation, address: SSAValue) -> SSAValue:
    message = message_at(op, "out of memory for a memref") if function.program.is_plain else OUT_OF_MEMORY
    function.fail_unless(function.compare("ne", address, function.null()), message)
    return address


def _dealloc(function: Function, op: Operation, address: SSAValue) -> None:
    origin = address.op if isinstance(address, OpResult) else None
    if address in function.arguments or isinstance(origin, llvm.AddressOfOp):
        raise unsupported("a `memref.dealloc` of an argument or a global")
    if not isinstance(origin, llvm.AllocaOp):
        function.call_void("lamina_free", address)


def _get_global(function: Function, op: memref.GetGlobalOp) -> SSAValue:
    return function.address_of(symbol(op.name_.string_value()))


def _cast(function: Function, op: Operation, address: SSAValue) -> SSAValue:
    return address


def _view(function: Function, op: Operation, address: SSAValue, offset: SSAValue, *_: SSAValue) -> SSAValue:
    return function.offset(address, offset, i8)


def _as_index(function: Function, op: Operation, address: SSAValue) -> SSAValue:
    return function.cast("ptrtoint", address, i64)


def _load(function: Function, op: Operation, base: SSAValue, index: SSAValue) -> SSAValue:
    load = loads.load if function.program.target.has_hvx else Function.load
    value = load(function, function.address(op, *op.operands), result_type(op))
    is_on_stack = isinstance(base.owner, llvm.AllocaOp)  # where LLVM can tell that nothing was stored
    return function.settled(value) if is_on_stack and kind_of(value.type) == "integer" else value


def _store(function: Function, op: Operation, value: SSAValue, base: SSAValue, index: SSAValue) -> None:
    function.store(value, function.address(op, *op.operands[1:]))


def _update(function: Function, op: AtomicRmwOp, value: SSAValue, base: SSAValue, index: SSAValue) -> SSAValue:
    """It orders nothing else: the end of a parallel loop does that."""
    if (operation := _ATOMICS.get(kind := ATOMIC_KINDS[op.kind.value.data])) is None:
        raise unsupported(f"an atomic `{kind}`")
    return function.atomic(operation, function.address(op, *op.operands[1:]), value, "monotonic")


def _prefetch(function: Function, op: PrefetchOp, base: SSAValue, index: SSAValue) -> None:
    hints = (abs(hint.value.data) for hint in (op.isWrite, op.localityHint, op.isDataCache))
    address = function.offset(base, index, _element(op.operands[0]))
    function.call_void("llvm.prefetch", address, *(function.constant(hint, i32) for hint in hints))


def _masked_load(
    function: Function, op: Operation, base: SSAValue, index: SSAValue, mask: SSAValue, others: SSAValue
) -> SSAValue:
    address = function.offset(base, index, _element(op.operands[0]))
    return function.call("llvm.masked.load", [address, mask, others], others.type)


def _masked_store(
    function: Function, op: Operation, base: SSAValue, index: SSAValue, mask: SSAValue, value: SSAValue
) -> None:
    function.call_void("llvm.masked.store", value, function.offset(base, index, _element(op.operands[0])), mask)


RULES: dict[str, Rule] = {
    "memref.alloc": _alloc,
    "memref.dealloc": _dealloc,
    "memref.cast": _cast,
    "memref.view": _view,
    "memref.get_global": _get_global,
    "memref.extract_aligned_pointer_as_index": _as_index,
    "memref.load": _load,
    "memref.store": _store,
    "memref.atomic_rmw": _update,
    "memref.prefetch": _prefetch,
    "vector.load": _load,
    "vector.store": _store,
    "vector.maskedload": _masked_load,
    "vector.maskedstore": _masked_store,
}
