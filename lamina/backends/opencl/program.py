"""Puts a module's kernels, tables and helpers together as one program."""

import textwrap
from typing import Any

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp, f16
from xdsl.ir import Operation

from lamina.backends.opencl import arithmetic, control, lanes, memory
from lamina.backends.opencl.cpu_builtins import stand_ins
from lamina.backends.opencl.lines import wrapped
from lamina.backends.opencl.names import plain
from lamina.backends.opencl.terms import BOOL, Term, Type, convert, implicit, literal
from lamina.backends.opencl.writer import Buffer, Refusal, Shared, Writer
from lamina.dialects import facts
from lamina.dialects.upstream import gpu_kernels
from lamina.dialects.upstream.defining import bits_of, kind_of
from lamina.dialects.upstream.exact import dense_bits
from lamina.dialects.upstream.gpu_kernels import FuncOp
from lamina.dialects.upstream.memref import GlobalOp
from lamina.dialects.verify.invalid import message_at
from lamina.errors import Error
from lamina.passes.gpu.launches import device_target

_RULES = arithmetic.RULES | lanes.RULES | memory.RULES | control.RULES
_WIDE_ATOMICS = ("cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics")


def _contents(module: ModuleOp) -> list[Operation]:
    return [op for holder in module.ops if isinstance(holder, gpu_kernels.ModuleOp) for op in holder.body.ops]


def kernel_names(module: ModuleOp) -> dict[Operation, str]:
    """The number keeps one from starting with another, whose local memory Oclgrind would then count twice."""
    kernels = enumerate((op for op in _contents(module) if isinstance(op, FuncOp)), 1)
    return {kernel: f"kernel{number}_{plain(kernel.sym_name.data)}" for number, kernel in kernels}


def source(module: ModuleOp) -> str:
    """It must be built with `-cl-fp32-correctly-rounded-divide-sqrt`, if the target's device `rounds_division`."""
    target = device_target(module)
    may_alias = bool(facts.get(module, facts.ALIASED) or facts.get(module, facts.OVERLAPPING))
    shared, names, parts = Shared(), kernel_names(module), list[str]()
    for op in sorted(_contents(module), key=lambda op: op in names):
        try:
            if isinstance(op, GlobalOp):
                parts.append(_table(op, shared))
            elif isinstance(op, FuncOp) and op.is_kernel and len(op.body.blocks) == 1:
                parts.append(_kernel(Writer(op, _RULES, target, shared), op, names[op], may_alias))
            else:
                raise Refusal(f"expected a kernel of one block, or a table, found `{op.name}`")
        except Refusal as refusal:
            raise Error(message_at(op, str(refusal))) from None
    extensions = ["cl_khr_fp64"] * shared.uses_f64 + list(_WIDE_ATOMICS) * shared.uses_wide_atomics
    pragmas = ["FP_CONTRACT OFF", *(f"EXTENSION {name} : enable" for name in extensions)]
    heading = "\n".join(f"#pragma OPENCL {pragma}" for pragma in pragmas)
    code = "\n\n".join([*shared.helpers.definitions.values(), *parts])
    return "\n\n".join([heading, *(() if target.gpu else stand_ins(code)), code]).rstrip() + "\n"


def _table(op: GlobalOp, shared: Shared) -> str:
    held: Any = op.initial_value
    if not isinstance(op.initial_value, DenseIntOrFPElementsAttr) or op.constant is None:
        raise Refusal("a `memref.global` on a device must be a constant with its value")
    element, name = op.type.element_type, shared.names.variable(op.sym_name.data)
    is_float = kind_of(element) == "float" and element != f16
    type = Type("float" if is_float else "signed" if bits_of(element) >= 32 else "unsigned", max(bits_of(element), 8))
    numbers = held.get_values() if is_float else dense_bits(held).tolist()
    shared.uses_f64 |= is_float and type.bits == 64
    pointer = Buffer(f"((__constant half *){name})", memory.HALF, "__constant")  # no array can be of `half`
    shared.tables[op] = pointer if element == f16 else Buffer(name, type, "__constant")
    listed = ", ".join(implicit(literal(number, type), type).text for number in numbers or [0])
    rows = textwrap.fill(listed, 120, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)
    return f"__constant {type} {name}[] = {{\n{rows}\n}};"


def _kernel(w: Writer, kernel: FuncOp, name: str, may_alias: bool) -> str:
    parameters: list[str] = []
    for value in kernel.parameters:
        if value.type.name == "memref":
            buffer, is_written = memory.new_buffer(w, value), value in w.usage.written
            # Across a barrier, other threads change what such a pointer points to.
            is_alone = not may_alias and not (is_written and w.usage.barriers)
            parameters.append(
                f"__global {'const ' * (not is_written)}{buffer.element} *{'restrict ' * is_alone}{buffer.name}"
            )
        else:
            type = w.variable_type(value)
            if type.lanes > 1 or value.type == f16:
                raise Refusal(f"a kernel's parameter cannot be {value.type}")
            parameter = Term(w.name_for(value, "n"), memory.BYTE if type == BOOL else type)
            w.terms[value] = convert(parameter, type)
            w.named(value)  # here, where every later statement can see it
            parameters.append(f"const {parameter.type} {parameter.text}")
    for buffer in (*kernel.workgroup, *kernel.private):
        memory.declare_array(w, buffer)
    w.block(kernel.body.block)

    size = ", ".join(map(str, kernel.known_block_size.get_values())) if kernel.known_block_size else ""
    heading = [f"__kernel __attribute__((reqd_work_group_size({size})))"] if size else ["__kernel"]
    opening = f"void {name}("
    heading += wrapped(f"{opening}{', '.join(parameters) or 'void'})", "", " " * len(opening))
    return "\n".join([*heading, "{", *w.lines, "}"])
