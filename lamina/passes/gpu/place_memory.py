"""Finds a home for each buffer that a kernel allocates."""

import math
from collections.abc import Sequence
from typing import cast

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, ModuleOp, i8
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.dialects import facts
from lamina.dialects.upstream.gpu import LaunchOp
from lamina.dialects.upstream.gpu_kernels import PRIVATE, WORKGROUP
from lamina.dialects.verify import InvalidOp
from lamina.passes import ops, surgery
from lamina.passes.gpu import launches
from lamina.passes.gpu.grids import MAX_BLOCKS, in_batches
from lamina.passes.gpu.host_code import launch_host_code
from lamina.passes.gpu.largest import largest
from lamina.passes.gpu.launches import Indices
from lamina.passes.lifting import Lifter
from lamina.passes.ops import Index, is_buffer, number_or_value
from lamina.target import STACK_BUFFER_BYTES, Device

_GPU_PRIVATE_BYTES = 2 << 10  # for each thread
_CPU_PRIVATE_BYTES = 4 * STACK_BUFFER_BYTES
_SCRATCH_BYTES = 256 << 20  # for each launch, unless one block needs more
_SLICE_ALIGNMENT = 128


class GpuPlaceMemoryPass(ModulePass):
    """Replaces each `memref.alloc` in a launch by private or workgroup memory, while those last.

    Any other becomes a slice of one buffer that the host allocates for the launch. So that this stays within 256 MiB,
    a large grid then runs in batches.
    """

    name = "gpu-place-memory"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        device = facts.target(op).device or Device()
        for function in (each for each in op.ops if isinstance(each, func.FuncOp)):
            homeless = {launch: _attribute(launch, device) for launch in launches.launches_in(function)}
            for launch, allocations in homeless.items():
                if allocations:
                    _slice_scratch(launch, allocations)
            if any(homeless.values()):
                launch_host_code(function)  # a size may depend on data


def _element_bytes(buffer: SSAValue) -> int:
    return max(ops.bits_of(buffer) // 8, 1)


def _count(allocation: Operation) -> Index:
    return allocation.operands[0] if allocation.operands else _type(allocation.results[0]).get_shape()[0]


def _type(buffer: SSAValue) -> MemRefType:
    if (type := cast(MemRefType, buffer.type)).get_num_dims() != 1:
        raise InvalidOp(ops.owner(buffer), "expected a buffer with one axis")
    return type


def _attribute(launch: LaunchOp, device: Device) -> list[Operation]:
    """Gives the allocations for which there is no room."""
    room = {PRIVATE: _GPU_PRIVATE_BYTES if device.is_gpu else _CPU_PRIVATE_BYTES, WORKGROUP: device.local_bytes}
    lifter, homeless = Lifter(), list[Operation]()
    for op in list(launch.body.walk()):
        if op.name == "memref.dealloc":
            surgery.erase(op)
        elif op.name == "memref.alloc":
            buffer, count = op.results[0], _count(op)
            most = max(count if isinstance(count, int) else lifter(count).range.hi, 1)
            size = -(-most * _element_bytes(buffer) // 8) * 8
            spaces = (
                [WORKGROUP] if facts.get(op, facts.SHARED) else [PRIVATE, WORKGROUP][: 1 + launches.is_alone(launch)]
            )
            if (space := next((space for space in spaces if size <= room[space]), None)) is None:
                homeless.append(op)
                continue
            room[space] -= size
            _replace(op, launch.add_buffer(ops.element_of(buffer), most, space))
    return homeless


def _replace(allocation: Operation, home: SSAValue) -> None:
    buffer = allocation.results[0]
    home.name_hint = buffer.name_hint
    for user in {use.operation for use in buffer.uses}:
        if user.regions or user.next_op is None or any(map(is_buffer, user.results)):
            raise InvalidOp(user, "cannot pass on a buffer that a kernel has allocated")
    surgery.replace(allocation, [home])


def _slice_scratch(launch: LaunchOp, allocations: Sequence[Operation]) -> None:
    host, threads = Indices(launch), launches.threads_of(launch)
    slices: list[tuple[Index, Index]] = []
    for_block: Index = 0
    for op in allocations:
        count = _count(op)
        most = count if isinstance(count, int) else host.greatest(largest(count, op, launch), 1)
        lines = host.pieces(most, _SLICE_ALIGNMENT // _element_bytes(op.results[0]))
        slices.append((for_block, size := host.times(lines, _SLICE_ALIGNMENT)))
        for_block = host.plus(for_block, host.times(size, 1 if facts.get(op, facts.SHARED) else math.prod(threads)))

    batch: list[Index] = []
    room = host.over(_SCRATCH_BYTES, host.greatest(for_block, 1))
    for blocks, limit in zip(launch.grid, MAX_BLOCKS, strict=True):
        is_single = number_or_value(blocks) == 1
        batch.append(1 if is_single else host.least(host.greatest(host.least(blocks, room), 1), limit))
        room = host.over(room, batch[-1])
    total = host.times(host.times(host.times(for_block, batch[0]), batch[1]), batch[2])
    scratch = host.make("gpu.alloc", [host.value(total)], MemRefType(i8, [DYNAMIC_INDEX]))
    scratch.name_hint = "scratch"
    assert launch.next_op
    Indices(launch.next_op).add(ops.create("gpu.dealloc", [scratch]))
    for axis in (2, 1, 0):
        if number_or_value(launch.grid[axis]) != 1:
            in_batches(launch, axis, batch[axis])

    device = Indices(surgery.start_of(launch.body.block))
    base = device.times(device.linear(launches.block_ids(launch), batch), for_block)
    thread = device.linear(launches.thread_ids(launch), threads)
    for op, (start, size) in zip(allocations, slices, strict=True):
        code = Indices(op)
        offset = code.plus(code.plus(base, start), 0 if facts.get(op, facts.SHARED) else code.times(thread, size))
        _replace(op, code.make("memref.view", [scratch, code.value(offset), *op.operands], op.results[0].type))
