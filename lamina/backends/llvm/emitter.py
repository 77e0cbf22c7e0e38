"""Writes the `llvm` dialect as LLVM's own text, a line for an op."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, cast

import numpy as np
from xdsl.dialects import llvm as stock
from xdsl.dialects.builtin import (
    AnyFloat,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    VectorType,
    bf16,
    f16,
    f32,
    f64,
    i1,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue

from lamina.backends.llvm.debug_lines import DebugLines
from lamina.dialects import blobs
from lamina.dialects.facts import NOALIAS
from lamina.dialects.upstream import llvm
from lamina.dialects.upstream.defining import bits_of, element_of
from lamina.dialects.upstream.elementwise import ComparisonOp
from lamina.dialects.upstream.exact import dense_bits
from lamina.dialects.upstream.llvm_memory import DYNAMIC_OFFSET, AtomicRmwOp, ordering_name
from lamina.dialects.upstream.llvm_values import CASTS, FLOAT_OPS, IntegerOp
from lamina.errors import Error, diagnostic
from lamina.target import CACHE_LINE_BYTES

_NAMED_TYPES: dict[Attribute, str] = {
    f16: "half",
    bf16: "bfloat",
    f32: "float",
    f64: "double",
    llvm.POINTER: "ptr",
    stock.LLVMVoidType(): "void",
}
_ESCAPES = [f"\\{byte:02X}" for byte in range(256)]


def emit(module: ModuleOp, function_attributes: str, debug: DebugLines | None = None, big_endian: bool = False) -> str:
    """The module as text, which has not been verified."""
    lines: list[str] = []
    for op in module.ops:
        if isinstance(op, stock.GlobalOp):
            lines.append(_global(op, big_endian))
        elif isinstance(op, stock.FuncOp):
            lines += _FunctionText(op).lines(debug) if op.body.blocks else [f"declare {_heading(op, {})}"]
        elif op.name != "gpu.module":
            raise _unsupported(f"`{op.name}`")
    return "\n".join([*lines, f"attributes #0 = {{ {function_attributes} }}", *(debug.metadata if debug else ()), ""])


def _unsupported(what: str) -> Error:
    way_out = "keep to the ops and types that `lamina compile --emit llvm` prints"
    return Error(diagnostic(f"{what} is not supported here at the `llvm` level", help=way_out))


@cache
def _type(type: Attribute) -> str:
    if isinstance(type, IntegerType):
        return f"i{type.bitwidth}"
    if isinstance(type, VectorType):
        return f"<{type.element_count()} x {_type(cast(VectorType, type).element_type)}>"
    if isinstance(type, stock.LLVMArrayType):
        return f"[{type.size.data} x {_type(type.type)}]"
    if type not in _NAMED_TYPES:
        raise _unsupported(f"the type {type}")
    return _NAMED_TYPES[type]


def _escaped(data: bytes) -> str:
    return "".join(map(_ESCAPES.__getitem__, data))


def _symbol(name: str) -> str:
    return '@"' + re.sub(r"[^\w.]", lambda match: _escaped(match[0].encode()), name, flags=re.ASCII) + '"'


def _global(op: stock.GlobalOp, big_endian: bool) -> str:
    """As bytes, which LLVM reads far faster than numbers."""
    if blobs.name_of(op):
        return f"{_symbol(op.sym_name.data)} = external constant {_type(op.global_type)}, align {CACHE_LINE_BYTES}"
    if not isinstance(value := op.value, DenseIntOrFPElementsAttr):
        raise _unsupported("a global without a dense value")
    data, alignment = value.data.data, op.alignment.value.data if op.alignment else 64
    if big_endian:
        data = np.frombuffer(data, f"u{bits_of(cast(Any, value).get_element_type()) // 8}").byteswap().tobytes()
    kind = "constant" if op.constant else "global"
    content = f'c"{_escaped(data)}"' if data.strip(b"\0") else "zeroinitializer"
    return f"{_symbol(op.sym_name.data)} = internal {kind} [{len(data)} x i8] {content}, align {alignment}"


def _scalar(bits: int, type: Attribute) -> str:
    """LLVM writes a `float` as the bits of the equal `double`."""
    if type == f16:
        return f"0xH{bits & 0xFFFF:04X}"
    if type == f32:
        if bits >> 23 & 0xFF == 0xFF:  # by hand, since a conversion may change a NaN
            return f"0x{(bits >> 31 & 1) << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29:016X}"
        return "0x" + struct.pack(">d", np.int32(bits).view(np.float32)).hex().upper()
    return f"0x{bits & (1 << 64) - 1:016X}" if type == f64 else str(bits & 1 if type == i1 else bits)


def _constant(value: Attribute, type: Attribute) -> str:
    if isinstance(value, IntegerAttr):
        return str(int(value.value.data))  # parsed from text, `false` is a Python bool
    if isinstance(value, FloatAttr) and isinstance(type, AnyFloat):
        return _scalar(int.from_bytes(type.pack([value.value.data]), "little", signed=True), type)
    if not isinstance(value, DenseIntOrFPElementsAttr):
        raise _unsupported(f"the constant {value} as {type}")
    element, lanes = element_of(type), dense_bits(cast(DenseIntOrFPElementsAttr, value)).tolist()
    name = _type(element)
    if len(set(lanes)) == 1:
        return f"splat ({name} {_scalar(lanes[0], element)})"
    return f"<{', '.join(f'{name} {_scalar(bits, element)}' for bits in lanes)}>"


def _heading(op: stock.FuncOp, names: dict[SSAValue, str]) -> str:
    def noalias(marks: Iterable[DictionaryAttr] | None, position: int) -> str:
        return "noalias " * any(k == position and NOALIAS in each.data for k, each in enumerate(marks or ()))

    type = op.function_type
    arguments = [names[argument] for argument in op.body.blocks[0].args] if names else [""] * len(type.inputs)
    inputs = (
        f"{_type(input)} {noalias(op.arg_attrs, k)}{name}"
        for k, (input, name) in enumerate(zip(type.inputs, arguments, strict=False))
    )
    return f"{noalias(op.res_attrs, 0)}{_type(type.output)} {_symbol(op.sym_name.data)}({', '.join(inputs)}) #0"


class _FunctionText:
    """Constants are written where they are used, and block arguments become phis."""

    def __init__(self, function: stock.FuncOp) -> None:
        self._function = function
        self._labels = {block: f"b{k}" for k, block in enumerate(function.body.blocks)}
        self._names: dict[SSAValue, str] = {}
        self._incoming: defaultdict[Block, list[tuple[Block, Sequence[SSAValue]]]] = defaultdict(list)
        self._instructions: dict[Block, list[Operation]] = {}
        for block in self._labels:
            self._instructions[block] = [op for op in block.ops if not self._name_constant(op)]
            for value in (*block.args, *(result for op in self._instructions[block] for result in op.results)):
                self._names[value] = f"%v{len(self._names)}"
            match op := block.last_op:
                case stock.BrOp():
                    self._incoming[op.successor].append((block, op.arguments))
                case stock.CondBrOp():
                    self._incoming[op.then_block].append((block, op.then_arguments))
                    self._incoming[op.else_block].append((block, op.else_arguments))
                case _:
                    pass

    def _name_constant(self, op: Operation) -> bool:
        match op.name:
            case "llvm.mlir.constant":
                text = _constant(op.properties["value"], op.results[0].type)
            case "llvm.mlir.addressof":
                text = _symbol(cast(stock.AddressOfOp, op).global_name.string_value())
            case "llvm.mlir.poison":
                text = "poison"
            case "llvm.mlir.zero":
                text = "zeroinitializer"
            case _:
                return False
        self._names[op.results[0]] = text
        return True

    def lines(self, debug: DebugLines | None) -> list[str]:
        function, names = self._function, self._names
        linkage = "" if function.linkage.linkage.data == "external" else "internal "
        marks = f"{' noinline' if function.no_inline else ''}{debug.function() if debug else ''}"
        lines = [f"define {linkage}{_heading(function, names)}{marks} {{"]
        for position, (block, label) in enumerate(self._labels.items()):
            lines.append(f"{label}:")
            if position:
                lines += self._phis(block)
            for op in self._instructions[block]:
                text = self._instruction(op) + (debug.instruction(op.location) if debug else "")
                lines.append(f"  {names[op.results[0]]} = {text}" if op.results else f"  {text}")
        return [*lines, "}"]

    def _phis(self, block: Block) -> Iterable[str]:
        if any(len(values) != len(block.args) for _, values in self._incoming[block]):
            raise _unsupported("a branch without a value for each of its block's arguments")
        for k, argument in enumerate(block.args):
            edges = (f"[{self._names[values[k]]}, %{self._labels[source]}]" for source, values in self._incoming[block])
            yield f"  {self._names[argument]} = phi {_type(argument.type)} {', '.join(edges)}"

    def _typed(self, values: Iterable[SSAValue]) -> str:
        return ", ".join(f"{_type(value.type)} {self._names[value]}" for value in values)

    def _instruction(self, op: Operation) -> str:
        name, operands, typed = op.name.removeprefix("llvm."), op.operands, self._typed
        result = _type(op.results[0].type) if op.results else "void"
        properties: dict[str, Any] = op.properties
        match op:
            case IntegerOp():
                return f"{' '.join([name, *op.flags])} {typed([operands[0]])}, {self._names[operands[1]]}"
            case ComparisonOp():
                return f"{name} {op.predicate_name} {typed([operands[0]])}, {self._names[operands[1]]}"
            case llvm.CallIntrinsicOp():
                return f"call {result} {_symbol(op.intrin.data)}({typed(operands)})"
            case llvm.CallOp() if op.callee:
                return f"call {result} {_symbol(op.callee.string_value())}({typed(operands)})"
            case llvm.CallOp():
                return f"call {result} {self._names[operands[0]]}({typed(operands[1:])})"
            case AtomicRmwOp():
                return f"atomicrmw {op.operation_name.lstrip('_')} {typed(operands)} {ordering_name(op.ordering)}"
            case _:
                pass
        if name in CASTS or name == "bitcast":
            return f"{name} {typed(operands)} to {result}"
        if name in FLOAT_OPS or name == "fneg":
            flags = sorted(flag.value for flag in properties["fastmathFlags"].data)
            return f"{' '.join([name, *flags, result])} {', '.join(self._names[operand] for operand in operands)}"
        match name:
            case "select" | "freeze" | "extractelement" | "insertelement":
                return f"{name} {typed(operands)}"
            case "shufflevector":
                mask = [f"i32 {lane}" if lane >= 0 else "i32 poison" for lane in properties["mask"].get_values()]
                return f"shufflevector {typed(operands)}, <{len(mask)} x i32> <{', '.join(mask)}>"
            case "getelementptr" if properties["rawConstantIndices"] != DYNAMIC_OFFSET:
                raise _unsupported("an `llvm.getelementptr` with other than one dynamic index")
            case "store" if "ordering" in properties and (ordering := ordering_name(properties["ordering"])):
                return f"store atomic {typed(operands)} {ordering}{_alignment(op)}"
            case "getelementptr" | "alloca":
                return f"{name} {_type(properties['elem_type'])}, {typed(operands)}{_alignment(op)}"
            case "load" if ordering := ordering_name(properties["ordering"]):
                return f"load atomic {result}, {typed(operands)} {ordering}{_alignment(op)}"
            case "load":
                return f"load {'volatile ' * ('volatile_' in properties)}{result}, {typed(operands)}{_alignment(op)}"
            case "store":
                return f"store {'volatile ' * ('volatile_' in properties)}{typed(operands)}{_alignment(op)}"
            case "br" | "cond_br":
                condition = [typed([operands[0]])] if name == "cond_br" else []
                return f"br {', '.join([*condition, *(f'label %{self._labels[block]}' for block in op.successors)])}"
            case "return":
                return f"ret {typed(operands) or 'void'}"
            case _:
                raise _unsupported(f"`{op.name}`")


def _alignment(op: Operation) -> str:
    alignment = op.properties.get("alignment")
    return f", align {alignment.value.data}" if isinstance(alignment, IntegerAttr) else ""
