"""Gives each op the definition that it was written for as its location, and keeps locations through later passes."""

from functools import cache

from xdsl.context import Context
from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr, ModuleOp, NameLoc, NoneAttr, StringAttr, UnknownLoc
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from lamina.dialects.regions import blocks_of
from lamina.passes.image.instruments.probes import Part, WatchedCode
from lamina.passes.image.lowering.to_affine import lower_to_affine


@cache
def _location(part: Part) -> LocationAttr:
    return NameLoc(StringAttr("{}#{}".format(*part)), NoneAttr())


def part_at(location: LocationAttr) -> Part | None:
    if not isinstance(location, NameLoc):
        return None
    stage, _, number = location.desc.data.rpartition("#")
    return stage, int(number)


class _LocatedCode(WatchedCode):
    def add(self, op: Operation) -> Operation:
        op.location = _location(self.part)
        return super().add(op)


class LocatePass(ModulePass):
    """Lowers to the same `affine` code as `image-to-affine`, with a location such as `"blur#0"` on each op."""

    name = "image-to-located-affine"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lower_to_affine(op, _LocatedCode)


def inherit_locations(parent: Operation) -> None:
    """Gives each op that a pass left without a location that of a user, or else of the op before it or around it."""
    for block in blocks_of(parent):
        for op in reversed(block.ops):
            if isinstance(op.location, UnknownLoc):
                users = (result.first_use.operation for result in op.results if result.first_use)
                op.location = next((user.location for user in users), UNKNOWN_LOC)
        for op in block.ops:
            if isinstance(op.location, UnknownLoc) and not isinstance(parent, ModuleOp):
                is_nested = not isinstance(parent.location, UnknownLoc)
                op.location = (parent if is_nested else op.prev_op or parent).location
            inherit_locations(op)
