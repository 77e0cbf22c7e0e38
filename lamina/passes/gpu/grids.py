"""Cuts a launch into several, where its grid may be too large for one."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.analysis.ranges import Range
from lamina.dialects import facts
from lamina.dialects.upstream.gpu import LaunchOp
from lamina.passes import surgery
from lamina.passes.gpu import launches
from lamina.passes.gpu.launches import Indices
from lamina.passes.lifting import Lifter
from lamina.passes.ops import Index

# Along each axis. OpenCL has no way to ask; these are NVIDIA's limits, which are the lowest.
MAX_BLOCKS = (2**31 - 1, 65535, 65535)


class GpuLimitGridsPass(ModulePass):
    """Puts a loop around each launch that might have more than 65535 blocks along y or z, which some GPUs refuse."""

    name = "gpu-limit-grids"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for launch in launches.launches_in(op) if facts.target(op).gpu else ():
            for axis in (2, 1):
                if Lifter()(launch.grid[axis]).range.hi > MAX_BLOCKS[axis]:
                    in_batches(launch, axis, MAX_BLOCKS[axis])


def in_batches(launch: LaunchOp, axis: int, most: Index) -> None:
    """Launches at most so many blocks at a time along the axis. Each is told its place in the whole grid."""
    whole, block = launch.grid[axis], launches.block_ids(launch)[axis]
    body = Indices(launch).loop(0, whole, most).regions[0].block
    surgery.move([launch], surgery.end_of(body))
    first, host = body.args[0], Indices(launch)
    launch.operands[axis] = host.value(host.least(host.minus(whole, first), most))

    users, device = [use.operation for use in block.uses], Indices(surgery.start_of(launch.body.block))
    place = device.make("arith.addi", [first, block])
    launches.state_range(place, Range(0, max(Lifter()(whole).range.hi - 1, 0)))
    surgery.substitute(users, {block: place})
    name = f"block_{'xyz'[axis]}"
    first.name_hint, place.name_hint, block.name_hint = f"first_{name}", block.name_hint, name
