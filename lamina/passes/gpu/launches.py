"""What the passes that build and rewrite `gpu.launch` share."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from lamina.analysis.ranges import FULL, Range
from lamina.dialects import facts
from lamina.dialects.upstream.defining import constant_of
from lamina.dialects.upstream.gpu import LaunchOp
from lamina.dialects.verify import InvalidOp
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.ops import Index, is_buffer, number_or_value
from lamina.passes.surgery import captured_by, recompute, substitute
from lamina.scalars import I64
from lamina.target import Device, Target


class Indices(Cursor):
    """Writes arithmetic on `index`, and leaves out what constants decide."""

    def value(self, index: Index) -> SSAValue:
        return self.constant(index, ops.INDEX) if isinstance(index, int) else index

    def _binary(self, name: str, fold: Callable[[int, int], int], a: Index, b: Index, neutral: int | None) -> Index:
        a, b = number_or_value(a), number_or_value(b)
        if isinstance(a, int) and isinstance(b, int):
            return fold(a, b)
        return a if b == neutral else self.make(f"arith.{name}", [self.value(a), self.value(b)])

    def plus(self, a: Index, b: Index) -> Index:
        return b if number_or_value(a) == 0 else self._binary("addi", int.__add__, a, b, 0)

    def minus(self, a: Index, b: Index) -> Index:
        return self._binary("subi", int.__sub__, a, b, 0)

    def times(self, a: Index, b: Index) -> Index:
        a, b = sorted(map(number_or_value, (a, b)), key=lambda factor: isinstance(factor, int))
        return 0 if b == 0 else self._binary("muli", int.__mul__, a, b, 1)

    def over(self, a: Index, b: Index) -> Index:
        return self._binary("floordivsi", int.__floordiv__, a, b, 1)

    def pieces(self, whole: Index, size: Index) -> Index:
        """How many of that size cover the whole."""
        return self.over(self.plus(whole, self.minus(size, 1)), size)

    def least(self, a: Index, b: Index) -> Index:
        return self._binary("minsi", min, a, b, None)

    def greatest(self, a: Index, b: Index) -> Index:
        return self._binary("maxsi", max, a, b, None)

    def linear(self, places: Sequence[Index], sizes: Sequence[Index]) -> Index:
        """The number of a place in a grid, with x running fastest."""
        number: Index = 0
        for place, size in reversed([*zip(places, sizes, strict=True)]):
            number = number if number_or_value(size) == 1 else self.plus(self.times(number, size), place)
        return number

    def loop(self, start: Index, stop: Index, step: Index, carried: Sequence[SSAValue] = ()) -> Operation:
        """An `scf.for` whose body yields what it is given."""
        types = [value.type for value in carried]
        body = Block(arg_types=[ops.INDEX, *types])
        body.add_op(ops.create("scf.yield", body.args[1:]))
        return self.add(ops.with_blocks("scf.for", [*map(self.value, (start, stop, step)), *carried], types, body))

    def when(self, condition: SSAValue) -> Operation:
        """Adds an `scf.if` with no other branch, and gives the end of its body."""
        end = ops.create("scf.yield", [])
        made = self.add(ops.with_blocks("scf.if", [condition], [], Block([end]), Block()))
        made.regions[1].detach_block(0)
        return end

    def launch(self, grid: Sequence[Index], block_size: Sequence[int]) -> LaunchOp:
        values = {size: self.value(size) for size in dict.fromkeys((*grid, *block_size))}
        self.add(made := LaunchOp.of([values[size] for size in grid], [values[size] for size in block_size]))
        names = (f"{kind}_{axis}" for kind in ("block", "thread", "blocks", "threads") for axis in "xyz")
        for argument, name in zip(made.body.block.args, names, strict=True):
            argument.name_hint = name
        return made


def device_target(module: ModuleOp) -> Target:
    """The module's target, with a modest GPU if it names no device."""
    target = facts.target(module) if facts.TARGET in module.attributes else Target("", "", ())
    return target._replace(device=target.device or Device())


def state_range(value: SSAValue, known: Range) -> None:
    if known[:2] != FULL[I64][:2] and isinstance(value.owner, Operation):
        facts.put(value.owner, facts.RANGE, known[:2])


def launches_in(root: Operation) -> list[LaunchOp]:
    return [op for op in root.walk() if isinstance(op, LaunchOp)]


def block_ids(launch: LaunchOp) -> Sequence[SSAValue]:
    return launch.body.block.args[:3]


def thread_ids(launch: LaunchOp) -> Sequence[SSAValue]:
    return launch.body.block.args[3:6]


def threads_of(launch: LaunchOp) -> list[int]:
    if None in (sizes := [constant_of(size) for size in launch.block_size]):
        raise InvalidOp(launch, "expected constants as the size of a block")
    return sizes


def is_alone(launch: LaunchOp) -> bool:
    """Whether each block has one thread."""
    return math.prod(threads_of(launch)) == 1


def origin(buffer: SSAValue) -> SSAValue:
    while isinstance(buffer.owner, Operation) and buffer.owner.name == "memref.cast":
        buffer = buffer.owner.operands[0]
    return buffer


class Access(NamedTuple):
    buffer: SSAValue
    kind: Any  # "read", "write", or the kind of an atomic update whose result is unused


def accesses(root: Operation) -> Iterator[Access]:
    for op in root.walk():
        if op.name.endswith(("load", "gather")):
            yield Access(origin(op.operands[0]), "read")
        elif op.name.endswith(("store", "scatter", "atomic_rmw")):
            kind = "write" if gives_values(op) else op.properties.get("kind", "write")
            yield Access(origin(next(filter(is_buffer, op.operands))), kind)


def written_by(root: Operation) -> list[SSAValue]:
    return [access.buffer for access in accesses(root) if access.kind != "read"]


def gives_values(op: Operation) -> bool:
    return any(result.first_use for result in op.results)


def pull_in(launch: LaunchOp, wanted: Callable[[SSAValue], bool]) -> None:
    """Has the launch compute for itself those of the host's values that are `wanted`."""
    copies, body = dict[SSAValue, SSAValue](), list(launch.body.walk())
    recompute(captured_by(launch), body[0], wanted, copies)
    substitute(body, copies)
