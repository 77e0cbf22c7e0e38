"""Writes loads, stores, atomics and barriers."""

from typing import Any, cast

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, f16
from xdsl.ir import Operation, SSAValue

from lamina.backends.opencl.terms import (
    BOOL,
    LONG,
    UINT,
    Binding,
    Term,
    Type,
    assembled,
    binary,
    call,
    choice,
    convert,
    implicit,
    literal,
    swizzle,
)
from lamina.backends.opencl.usage import root_of
from lamina.backends.opencl.writer import Buffer, Refusal, Rule, Writer
from lamina.dialects.symbols import Symbols
from lamina.dialects.upstream.defining import ATOMIC_KINDS, constant_of, shape_of
from lamina.dialects.upstream.gpu_kernels import Space, space_of
from lamina.errors import diagnostic
from lamina.passes import ops
from lamina.target import CACHE_LINE_BYTES, OPENCL_LANES

HALF, BYTE = Type("float", 16), Type("unsigned", 8)
_SPACES = {Space.GLOBAL: "__global", Space.WORKGROUP: "__local", Space.PRIVATE: "__private"}
_ATOMICS = {"addi": "add", "andi": "and", "ori": "or", "xori": "xor", "assign": "xchg"} | {
    f"{name}{sign}": name for name in ("min", "max") for sign in "su"
}


def new_buffer(w: Writer, value: SSAValue, space: str | None = None) -> Buffer:
    element = ops.element_of(value)
    if len(shape_of(value.type)) != 1:
        raise Refusal(f"expected a flat buffer, found {value.type}")
    type = HALF if element == f16 else w.type_of(element).signed(w.usage.holds_signed(value))
    name = w.names.variable(value.name_hint or "buffer")
    w.buffers[value] = Buffer(name, BYTE if type == BOOL else type, space or _SPACES[space_of(value)])
    return w.buffers[value]


def declare_array(w: Writer, value: SSAValue, space: str | None = None) -> None:
    name, element, space = new_buffer(w, value, space)
    if (size := shape_of(value.type)[0]) == DYNAMIC_INDEX:
        raise Refusal("an array inside a kernel must have a fixed size")
    qualifier = "" if space == "__private" else f"{space} "
    if element == HALF:  # which only a pointer may have as its type
        bits = w.names.variable(f"{name}_bits")
        w.line(f"{qualifier}ushort {bits}[{max(size, 1)}];")
        w.line(f"{qualifier}half *const {name} = ({qualifier}half *){bits};")
    else:
        is_in_lines = not w.device.is_gpu and size * element.bits >= 8 * CACHE_LINE_BYTES  # so that no vector spans two
        alignment = f" __attribute__((aligned({CACHE_LINE_BYTES})))" * is_in_lines
        w.line(f"{qualifier}{element} {name}[{max(size, 1)}]{alignment};")


def _private_array(w: Writer, op: Operation, *_: SSAValue) -> None:
    declare_array(w, op.results[0], "__private")


def _subscript(index: Term) -> Term:
    """Without the casts that make no difference to a valid index."""
    while (source := index.source) and (source.type.bits <= index.type.bits or index.number is not None):
        if source.type.bits < 32 or (source.type.bits < 64 and index.type == UINT):
            return source if source.type.kind == "unsigned" or index.type != UINT else index
        index = source
    return index


def _address(buffer: Buffer, index: Term) -> str:
    return buffer.name if index.number == 0 else f"{buffer.name} + {_subscript(index).within(Binding.PRODUCT)}"


def _read(w: Writer, buffer: Buffer, index: Term, lanes: int = 1) -> Term:
    if buffer.element == HALF:
        type, address = Type("float", 32, lanes), _address(buffer, index)
        if lanes == 1:
            return call("vload_half", ["0", address], type)
        return call(w.program.helpers.name(f"load_halves_{buffer.space.strip('_')}", type), [address], type)
    if lanes > 1:
        return call(f"vload{lanes}", ["0", _address(buffer, index)], buffer.element.times(lanes))
    return Term(f"{buffer.name}[{_subscript(index).text}]", buffer.element)


def _writing(w: Writer, buffer: Buffer, index: Term, value: Term) -> str:
    lanes = value.type.lanes
    if buffer.element == HALF and lanes == 1:
        return f"vstore_half_rte({value.text}, 0, {_address(buffer, index)});"
    if buffer.element == HALF:
        function = w.program.helpers.name(f"store_halves_{buffer.space.strip('_')}", value.type)
        return f"{function}({value.text}, {_address(buffer, index)});"
    if lanes > 1:
        return f"vstore{lanes}({implicit(value, buffer.element).text}, 0, {_address(buffer, index)});"
    return f"{_read(w, buffer, index).text} = {implicit(value, buffer.element).text};"


def _lanes(w: Writer, value: SSAValue) -> int:
    if ops.bits_of(value) == 1 and ops.lanes_of(value):
        raise Refusal("a vector of `i1` cannot be in the memory of an OpenCL device")
    return w.type_of(value.type).lanes


def _load(w: Writer, op: Operation, buffer: SSAValue, index: SSAValue) -> Term:
    term = _read(w, w.buffers[buffer], w.term(index), _lanes(w, op.results[0]))
    return convert(term, BOOL) if ops.bits_of(buffer) == 1 else term


def _store(w: Writer, op: Operation, value: SSAValue, buffer: SSAValue, index: SSAValue) -> None:
    _lanes(w, value)
    w.statement(_writing(w, w.buffers[buffer], w.term(index), w.term(value)))


def _places(w: Writer, start: SSAValue, indices: SSAValue | None, lanes: int) -> list[Term]:
    """The index of each lane."""
    if indices is None:
        steps = [literal(lane, LONG) for lane in range(lanes)]
    else:
        signed = convert(w.named(indices), w.type_of(indices.type))
        if not signed.is_light:
            signed = w.declare(w.names.variable("at", is_numbered=True), signed)
        steps = [swizzle(signed, [lane]) for lane in range(lanes)]
    if (first := w.named(start)).number == 0:
        return steps
    return [binary("+", first, step, first.type) if step.number != 0 else first for step in steps]


def _tests(w: Writer, mask: SSAValue) -> list[Term | None]:
    lanes = range(ops.lanes_of(mask) or 1)
    return [None if constant_of(mask) else swizzle(w.named(mask), [lane]) for lane in lanes]


def _look_up(w: Writer, table: SSAValue, start: SSAValue, indices: SSAValue, mask: SSAValue) -> Term:
    sizes = shape_of(table.type), ops.bits_of(table), ops.bits_of(indices)
    if sizes != ((256,), 8, 8) or constant_of(start) != 128 or not constant_of(mask):
        raise Refusal("only a lookup in 256 bytes can have so many lanes; run `gpu-split-vectors` first")
    (name, _, space), type = w.buffers[table], w.type_of(indices.type).signed(False)
    function = w.program.helpers.name(f"look_up_{space.strip('_')}", type)
    return call(
        function, [f"({space} const uchar *){name}", binary("+", w.term(indices), literal(128, type), type)], type
    )


def _gather(w: Writer, op: Operation, buffer: SSAValue, start: SSAValue, *rest: SSAValue) -> Term:
    """Or a masked load, which has no indices."""
    *indices, mask, others = rest
    if indices and _lanes(w, others) not in OPENCL_LANES:
        return _look_up(w, buffer, start, indices[0], mask)
    places = _places(w, start, indices[0] if indices else None, _lanes(w, others))
    lanes: list[tuple[Term, int]] = []
    for lane, (place, test) in enumerate(zip(places, _tests(w, mask), strict=True)):
        read = _read(w, w.buffers[buffer], place)
        lanes.append((choice(test, read, swizzle(w.named(others), [lane]), read.type) if test else read, 0))
    return assembled(lanes)


def _scatter(w: Writer, op: Operation, buffer: SSAValue, start: SSAValue, *rest: SSAValue) -> None:
    *indices, mask, value = rest
    places = _places(w, start, indices[0] if indices else None, _lanes(w, value))
    for lane, (place, test) in enumerate(zip(places, _tests(w, mask), strict=True)):
        store = _writing(w, w.buffers[buffer], place, swizzle(w.named(value), [lane]))
        w.statement(f"if ({test.text}) {store}" if test else store)


def _atomic(w: Writer, op: memref.AtomicRMWOp, value: SSAValue, target: SSAValue, index: SSAValue) -> None:
    buffer, kind, result = w.buffers[target], ATOMIC_KINDS[op.kind.value.data], op.results[0]
    if kind not in _ATOMICS or not buffer.element.is_integer or buffer.element.bits < 32 or buffer.space == "__private":
        raise Refusal(f"OpenCL has no atomic `{kind}` for {target.type}")
    type = buffer.element.signed(kind.endswith("s")) if kind.startswith(("min", "max")) else buffer.element
    place, amount, function = f"&{_read(w, buffer, w.term(index)).text}", w.term(value, type), _ATOMICS[kind]
    if type != buffer.element:
        place = f"({buffer.space} {type} *){place}"
    if type.bits == 32:
        name = f"atomic_{function}"
        update = call("atomic_inc", [place], type) if (kind, amount.number) == ("addi", 1) else None
    elif w.device.has_wide_atomics:
        name, update, w.program.uses_wide_atomics = f"atom_{function}", None, True
    elif kind == "addi" and result not in w.usage.users:
        name, update = w.program.helpers.name(f"add_to_{buffer.space.strip('_')}", LONG), None
        place = f"({buffer.space} uint *){place}"
    else:
        cause = f"the device has no atomic `{function}` on 64 bits"
        raise Refusal(diagnostic(cause, help="keep the result in 32 bits, or choose another device"))
    update = update or call(name, [place, amount], type)
    if result in w.usage.users:
        w.terms[result] = Term(w.name_for(result), type)
    w.statement(f"const {type} {w.terms[result].text} = {update.text};" if result in w.terms else f"{update.text};")


def _prefetch(w: Writer, op: Operation, buffer: SSAValue, index: SSAValue) -> None:
    address = _address(w.buffers[buffer], w.term(index))
    w.line(f"prefetch({f'(__global const ushort *)({address})' if w.buffers[buffer].element == HALF else address}, 1);")


def _barrier(w: Writer, op: Operation) -> None:
    w.statement(f"barrier(CLK_LOCAL_MEM_FENCE{' | CLK_GLOBAL_MEM_FENCE' * w.usage.orders_global_memory(op)});")


def _table(w: Writer, op: memref.GetGlobalOp) -> None:
    w.buffers[op.results[0]] = w.program.tables[Symbols().find(op, op.name_)]


def _cast(w: Writer, op: Operation, source: SSAValue) -> None:
    w.buffers[op.results[0]] = w.buffers[source]


def _view(w: Writer, op: Operation, source: SSAValue, *numbers: SSAValue) -> None:
    """Or a subview."""
    start = DYNAMIC_INDEX
    if op.name == "memref.subview":
        offsets, strides = (cast(Any, op.properties[key]).get_values() for key in ("static_offsets", "static_strides"))
        if tuple(strides) != (1,):
            raise Refusal("a subview with strides cannot run on an OpenCL device")
        start = offsets[0]
    whole = w.buffers[source]
    address = _address(whole, w.term(numbers[0]) if start == DYNAMIC_INDEX else literal(start, LONG))
    name, element, space = new_buffer(w, op.results[0], whole.space)
    pointer = f"{space} {'const ' * (root_of(source) not in w.usage.written)}{element} *"
    w.line(f"{pointer}const {name} = {address if element == whole.element else f'({pointer})({address})'};")


RULES: dict[str, Rule] = {
    "memref.load": _load,
    "vector.load": _load,
    "vector.gather": _gather,
    "vector.maskedload": _gather,
    "memref.store": _store,
    "vector.store": _store,
    "vector.scatter": _scatter,
    "vector.maskedstore": _scatter,
    "memref.cast": _cast,
    "memref.view": _view,
    "memref.subview": _view,
    "memref.get_global": _table,
    "memref.alloca": _private_array,
    "memref.atomic_rmw": _atomic,
    "memref.prefetch": _prefetch,
    "gpu.barrier": _barrier,
}
