"""Makes the body of each launch a kernel."""

import re
from itertools import count
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr, UnitAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.dialects import blobs, facts
from lamina.dialects.symbols import symbol_name
from lamina.dialects.upstream import gpu, gpu_kernels
from lamina.dialects.upstream.defining import shape_of
from lamina.dialects.upstream.gpu import LaunchOp
from lamina.dialects.verify import InvalidOp
from lamina.passes import ops, surgery
from lamina.passes.cleanup.dce import remove_dead_code
from lamina.passes.cleanup.effects import Effect, effect_of
from lamina.passes.cursor import Cursor
from lamina.passes.gpu import launches
from lamina.passes.ops import is_buffer
from lamina.passes.surgery import captured_by, inputs_of

_PLACES = ("block_id", "thread_id", "grid_dim", "block_dim")
_CHEAP = {f"arith.{name}" for name in ("addi", "subi", "muli", "minsi", "maxsi", "cmpi", "select", "andi", "ori")}
_FREE = ("arith.constant", "arith.index_cast")
_MAX_RECOMPUTED = 4  # ops for one value
_MAX_ARGUMENTS = 120  # every device takes 1024 bytes of them
# Every device has room for 8 buffers and 64 KiB of constants. Large tables are quicker in global memory.
_MAX_TABLES = 8
_MAX_TABLE_BYTES = 1 << 10


class GpuOutlineKernelsPass(ModulePass):
    """Turns each `gpu.launch` into a `gpu.launch_func` of a kernel, which is named after what it computes.

    The kernel has its own copies of constants, vectors, small tables and short sums of the host's values. The rest are
    its arguments.
    """

    name = "gpu-outline-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        outliner = _Outliner(op)
        for each in (each for each in op.walk() if each.name == "memref.get_global"):
            each.results[0].name_hint = "weights" if blobs.name_of(outliner.symbols[_global(each)]) else "table"
        for function in list(op.ops):
            for launch in (found := launches.launches_in(function)):
                outliner.outline(launch, function)
            if found:
                remove_dead_code(function)
        used = {_global(each) for each in op.walk() if each.name == "memref.get_global"}
        for name in outliner.tables:
            if name not in used:
                surgery.erase(outliner.symbols[name])
        if outliner.kernels.body.block.ops:
            op.body.block.insert_op_before(outliner.kernels, surgery.start_of(op.body.block))
            op.attributes[gpu.CONTAINER] = UnitAttr()


def _global(getter: Operation) -> str:
    return cast(SymbolRefAttr, getter.properties["name"]).string_value()


def _unused(wanted: str, taken: set[str]) -> str:
    name = next(name for k in count(1) if (name := wanted if k == 1 else f"{wanted}_{k}") not in taken)
    taken.add(name)
    return name


class _Outliner:
    def __init__(self, module: ModuleOp) -> None:
        self.symbols = {name: op for op in module.ops if (name := symbol_name(op))}
        self.entry = facts.signature(module).name if facts.SIGNATURE in module.attributes else None
        self.taken, self.tables = set(self.symbols), list[str]()
        self.kernels = gpu_kernels.ModuleOp.of(_unused("kernels", self.taken))

    def outline(self, launch: LaunchOp, function: Operation) -> None:
        name = _unused(self._title(launch, symbol_name(function)), self.taken)
        launches.pull_in(launch, lambda value: _is_worth_recomputing(value) or self._takes_table(value))
        if len(captured_by(launch)) > _MAX_ARGUMENTS:
            launches.pull_in(launch, _is_computed)
        captured = sorted(captured_by(launch), key=lambda value: (not is_buffer(value), not value.name_hint))
        if vectors := [value for value in captured if ops.lanes_of(value)]:
            raise InvalidOp(launch, f"cannot be given a {vectors[0].type} that it cannot compute for itself")

        old, body = launch.body.block, Block(arg_types=[value.type for value in captured])
        kernel = gpu_kernels.FuncOp.kernel(name, body, launches.threads_of(launch))
        kernel.location = launch.location
        for value, parameter in zip(captured, body.args, strict=True):
            parameter.name_hint = _name_for(value)
        body.add_op(end := gpu_kernels.ReturnOp.create())
        surgery.substitute(launch.body.walk(), dict(zip(captured, body.args, strict=True)))
        inside: list[SSAValue] = [
            Cursor(end).add(gpu_kernels.place(name, axis)).results[0] for name in _PLACES for axis in range(3)
        ]
        for space, buffers in ((gpu_kernels.WORKGROUP, launch.workgroup), (gpu_kernels.PRIVATE, launch.private)):
            inside += [kernel.add_buffer(ops.element_of(each), shape_of(each.type)[0], space) for each in buffers]
        for argument, value in zip(old.args, inside, strict=True):
            value.name_hint = argument.name_hint
        surgery.inline(old, inside, end)
        ops.erase_unused(body)
        self.kernels.body.block.add_op(kernel)

        reference = SymbolRefAttr(self.kernels.sym_name, [StringAttr(name)])
        Cursor(launch).add(gpu.LaunchFuncOp.of(reference, launch.grid, launch.block_size, captured))
        surgery.erase(launch)

    def _title(self, launch: LaunchOp, function: str | None) -> str:
        stored = [each.name_hint for each in launches.written_by(launch) if not launch.is_ancestor(each.owner)]
        named = [name for name in stored if name and name != "scalars"]
        title = str(facts.get(launch, facts.KERNEL) or (named or ["scalars"])[-1])
        title = title if self.entry in (function, None) else f"{function}.{title}"
        return re.sub(r"[^A-Za-z0-9]+", "_", title).strip("_") or "kernel"

    def _takes_table(self, value: SSAValue) -> bool:
        """Copies a small table to the kernels' module, if that is what the value is."""
        if not (isinstance(value.owner, Operation) and value.owner.name == "memref.get_global"):
            return False
        table = self.symbols[name := _global(value.owner)]
        is_small = shape_of(value.type)[0] * ops.bits_of(value) <= 8 * _MAX_TABLE_BYTES
        if name not in self.tables and len(self.tables) < _MAX_TABLES and is_small and not blobs.name_of(table):
            self.tables.append(name)
            self.kernels.body.block.add_op(table.clone())
        return name in self.tables


def _is_computed(value: SSAValue) -> bool:
    return isinstance(value.owner, Operation) and not is_buffer(value) and effect_of(value.owner) is Effect.NONE


def _is_worth_recomputing(value: SSAValue) -> bool:
    if not _is_computed(value) or ops.lanes_of(value) or ops.owner(value).name in _FREE:
        return _is_computed(value)
    cost, pending = 0, [value]
    while pending and cost <= _MAX_RECOMPUTED:
        if _is_computed(each := pending.pop()):
            op = ops.owner(each)
            cost += 0 if op.name in _FREE else 1 if op.name in _CHEAP else _MAX_RECOMPUTED + 1
            pending += op.operands
    return cost <= _MAX_RECOMPUTED


def _name_for(value: SSAValue) -> str:
    """Its own name, or one from the values that it is computed from."""
    if value.name_hint:
        return value.name_hint
    if is_buffer(value):
        return launches.origin(value).name_hint or "buffer"
    names, seen, pending = set[str](), {value}, [value]
    while pending:
        if _is_computed(each := pending.pop()):
            pending += [operand for operand in inputs_of(ops.owner(each)) if operand not in seen]
            seen.update(pending)
        elif each.name_hint and each.name_hint != "threads":
            names.add(each.name_hint)
    return "_".join(["from", *sorted(names)]) if 0 < len(names) <= 2 else "given"
