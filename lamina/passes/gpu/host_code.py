"""Moves to the device whatever else touches its memory."""

from collections import defaultdict
from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, ModuleOp, i8, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.dialects.upstream.gpu import LaunchOp
from lamina.passes import ops, surgery
from lamina.passes.cleanup.dce import remove_dead_code
from lamina.passes.gpu import launches
from lamina.passes.gpu.launches import Indices, accesses
from lamina.passes.lifting import Lifter
from lamina.passes.ops import is_buffer
from lamina.passes.surgery import inputs_of, move

_HOST_ONLY = ("gpu.launch", "gpu.memcpy", "cf.assert", "func.call")


class GpuLaunchHostCodePass(ModulePass):
    """Makes each run of ops that touch memory outside a launch a launch of one thread, and buffers `gpu.alloc`s.

    The values that such a run computes stay on the device, where later launches load them. Only those that the host
    itself needs, as for an assertion or the size of a grid, come back by `gpu.memcpy`.
    """

    name = "gpu-launch-host-code"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops:
            if isinstance(function, func.FuncOp):
                launch_host_code(function)


def launch_host_code(function: func.FuncOp) -> None:
    cells: list[SSAValue] = []
    for block in function.body.blocks:
        _launch_runs(block, cells)
    for cell in cells:  # only now, since a block's last run also goes just before its end
        block = ops.owner(cell).parent
        assert block
        Indices(surgery.end_of(block)).add(ops.create("gpu.dealloc", [cell]))
    if cells:
        loaded = _computed_from(cells, function)
        for launch in launches.launches_in(function):
            launches.pull_in(launch, loaded.__contains__)
        remove_dead_code(function)
    for cell in cells:
        _read_back(cell)


def _is_copy(buffer: SSAValue) -> bool:
    """Whether it is in the host's memory."""
    return any(use.operation.name == "gpu.memcpy" and use.index == 0 for use in buffer.uses)


def _stays_on_host(op: Operation) -> bool:
    if op.next_op is None or (op.regions and any(map(is_buffer, op.results))):
        return True
    return any(inner.name in _HOST_ONLY for inner in op.walk()) or any(_is_copy(each.buffer) for each in accesses(op))


def _launch_runs(block: Block, cells: list[SSAValue]) -> None:
    run, made, freed = list[Operation](), set[SSAValue](), list[Operation]()
    for op in list(block.ops):
        continues = bool(made) and not made.isdisjoint(inputs_of(op))
        if _stays_on_host(op) or (continues and any(map(is_buffer, op.results))):
            if run:
                cells += _launch_run(run, op)
                move(freed, op)
            run, made, freed = [], set[SSAValue](), []
            for region in () if isinstance(op, LaunchOp) else op.regions:
                for inner in region.blocks:
                    _launch_runs(inner, cells)
        elif continues or any(accesses(op)):
            run.append(op)
            made.update(op.results)
        if op.name == "memref.prefetch":
            run = [other for other in run if other is not op]
            surgery.erase(op)
        elif op.name in ("memref.alloc", "memref.dealloc") and not _is_copy((*op.results, *op.operands)[0]):
            op = _on_device(op)
        if op.name == "gpu.dealloc":
            freed += [op] if run else []


def _on_device(op: Operation) -> Operation:
    made = Indices(op).add(ops.create(op.name.replace("memref", "gpu"), op.operands, *op.result_types))
    for old, new in zip(op.results, made.results, strict=True):
        new.name_hint = old.name_hint
    surgery.replace(op, made.results)
    return made


def _launch_run(run: Sequence[Operation], before: Operation) -> list[SSAValue]:
    """Gives the buffers in which it leaves values, one for each type. The host is left to load from them."""
    lifter, inside = Lifter(), {inner for op in run for inner in op.walk()}
    wanted: dict[Attribute, list[SSAValue]] = defaultdict(list)
    for value in (result for op in run for result in op.results):
        if any(use.operation not in inside for use in value.uses):
            wanted[_stored_type(value)].append(value)
    host = Indices(before)
    host.location = run[0].location
    launch = host.launch([1, 1, 1], [1, 1, 1])
    move(run, end := surgery.end_of(launch.body.block))
    device, cells = Indices(end), list[SSAValue]()
    for element, values in wanted.items():
        count = sum(ops.lanes_of(value) or 1 for value in values)
        cells.append(cell := Indices(launch).make("gpu.alloc", [], MemRefType(element, [count])))
        cell.name_hint, place = "scalars", 0
        for value in values:
            users, lanes = [use.operation for use in value.uses if use.operation not in inside], ops.lanes_of(value)
            dialect = "vector" if lanes else "memref"
            device.add(ops.create(f"{dialect}.store", [_converted(device, value, element), cell, device.value(place)]))
            loaded = host.make(f"{dialect}.load", [cell, host.value(place)], ops.shaped(element, lanes))
            if element == i64:
                launches.state_range(loaded, lifter(value).range)
            loaded = _converted(host, loaded, ops.element_of(value))
            loaded.name_hint, place = value.name_hint, place + (lanes or 1)
            surgery.substitute(users, {value: loaded})
    return cells


def _stored_type(value: SSAValue) -> Attribute:
    return i64 if ops.element_of(value) == ops.INDEX else i8 if ops.bits_of(value) == 1 else ops.element_of(value)


def _converted(code: Indices, value: SSAValue, element: Attribute) -> SSAValue:
    if ops.element_of(value) == element:
        return value
    if ops.INDEX in (element, ops.element_of(value)):
        return code.cast("arith.index_cast", value, element)
    return code.cast("arith.extui" if element == i8 else "arith.trunci", value, element)


def _computed_from(cells: Sequence[SSAValue], function: func.FuncOp) -> set[SSAValue]:
    """The host's values that come from these buffers by arithmetic alone."""
    found, sources = set[SSAValue](), set(cells)

    def visit(block: Block) -> None:
        for op in block.ops:
            if _stays_on_host(op):
                for region in () if isinstance(op, LaunchOp) else op.regions:
                    for inner in region.blocks:
                        visit(inner)
            elif any(value in found or value in sources for value in inputs_of(op)):
                found.update(result for result in op.results if not is_buffer(result))

    for block in function.body.blocks:
        visit(block)
    return found


def _read_back(cell: SSAValue) -> None:
    """Has the loads that are left on the host read a copy."""
    block = ops.owner(cell).parent
    if block and (loads := [op for op in block.ops if op.name.endswith("load") and op.operands[0] is cell]):
        host = Indices(loads[0])
        copy = host.make("memref.alloc", [], cell.type)
        host.add(ops.create("gpu.memcpy", [copy, cell]))
        surgery.substitute(loads, {cell: copy})
        Indices(surgery.end_of(block)).add(ops.create("memref.dealloc", [copy]))
