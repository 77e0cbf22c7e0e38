"""What flows between the statements of a function whose nodes have been dissolved, and where each of them runs."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from lamina.dialects import image
from lamina.dialects.hpvm import NextOp, NodeOp, RepeatOp
from lamina.dialects.image import ArrayType, AssertOp, LaunchOp, ShapedOp, StageOp, TableOp, UpdateOp, WeightsOp
from lamina.errors import Error


class Home(NamedTuple):
    node: str
    lane: str


def homes_in(block: Block, home: Home, prefix: str = "") -> dict[Operation, Home]:
    """Call it while there are nodes. An assertion that stands between them has none: it goes with what it reads."""
    homes: dict[Operation, Home] = {}
    is_graph = any(isinstance(op, NodeOp | RepeatOp) for op in block.ops)
    for op in block.ops:
        if isinstance(op, NodeOp):
            name = prefix + op.label.data
            homes |= homes_in(op.body.block, Home(name, op.device.data if op.device else home.lane), f"{name}.")
        elif not (is_graph and isinstance(op, AssertOp)):
            homes[op] = home
            homes |= homes_in(op.body.block, home, prefix) if isinstance(op, RepeatOp) else {}
    return homes


def source_of(value: SSAValue) -> SSAValue:
    while isinstance(value.owner, ShapedOp):
        value = value.owner.source
    return value


def extents_of(array: SSAValue) -> Sequence[SSAValue | int]:
    match owner := image.origin(array).owner:
        case StageOp() | ShapedOp() | LaunchOp():
            return owner.extents
        case TableOp():
            return owner.values.get_shape()
        case WeightsOp():
            return [owner.count.value.data]
        case RepeatOp():
            return extents_of(owner.initial[owner.results.index(array)])  # pyright: ignore[reportArgumentType]
        case Block() if isinstance(loop := owner.parent_op(), RepeatOp):
            return extents_of(loop.initial[owner.args.index(array) - 1])  # pyright: ignore[reportArgumentType]
        case _:
            if stated := [use.operation for use in array.uses if isinstance(use.operation, ShapedOp)]:
                return stated[0].extents
            raise Error("an array that leaves its device needs extents, which `image.shaped` states")


class Flows:
    """Some statements are *placed*: they run once, on their lane, and their results may go to other lanes.

    Those are the arrays with extents, the loops and the assertions about data. Any other is repeated wherever it is
    needed: arithmetic, constants, the steps of an update before its last, and stages that exist at every point.
    A `repeat` is *open* if it has placed statements on several lanes, and then those count as statements here.
    """

    def __init__(self, function: FuncOp, homes: dict[Operation, Home], default: Home) -> None:
        self.function, self._homes, self._default = function, homes, default
        self.order: dict[Operation, int] = {}
        self.homes: dict[Operation, list[Home]] = {}  # of the placed statements; an open loop has none
        self.needs: dict[Operation, set[Operation]] = {}  # the placed statements that each reads, through any others
        self.checks: dict[Block, list[Operation]] = {}  # the assertions about arguments alone
        self._reads_data: set[Operation] = set()
        self._inputs: dict[Operation, list[SSAValue]] = {}
        self._visit(function.body.block)

    def is_open(self, op: Operation) -> bool:
        return op in self.homes and not self.homes[op]

    def _visit(self, block: Block) -> None:
        self.checks[block] = []
        for op in block.ops:
            inner = [*dict.fromkeys(self._homes[each] for each in op.walk() if _is_stored(each))]
            is_open = isinstance(op, RepeatOp) and len({home.lane for home in inner}) > 1
            self.order[op], self.needs[op] = len(self.order), set()
            self._note(op, op.operands if is_open else (value for each in op.walk() for value in each.operands))
            if is_open:
                self.homes[op] = []
                self._visit(body := op.regions[0].block)
                self.needs[op].update(*(self.needs[each] for each in body.ops))
            elif isinstance(op, AssertOp) and op not in self._reads_data:
                self.checks[block].append(op)
            elif isinstance(op, AssertOp) and op not in self._homes:
                read = [self.homes[each] for each in sorted(self.needs[op], key=self.order.__getitem__)]
                self.homes[op] = [[self._default, *(home for homes in read for home in homes)][-1]]
            elif isinstance(op, RepeatOp):
                self.homes[op] = inner or [self._homes[op]]
            elif _is_stored(op) or isinstance(op, AssertOp) or _is_exported_constant(op):
                self.homes[op] = [self._homes[op]]

    def _note(self, op: Operation, operands: Iterable[SSAValue]) -> None:
        self._inputs[op] = [v for v in dict.fromkeys(operands) if v.owner in self.order or v.owner in self.checks]
        for value in self._inputs[op]:
            if isinstance(value.type, ArrayType) or value.owner in self._reads_data:
                self._reads_data.add(op)
            if isinstance(owner := value.owner, Operation) and owner is not op:
                self.needs[op] |= {owner} if owner in self.homes else self.needs[owner]

    def place_of(self, value: SSAValue) -> tuple[int, int]:
        owner = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
        siblings = value.owner.results if isinstance(value.owner, Operation) else value.owner.args
        return self.order.get(owner, -1) if owner else -1, siblings.index(value)  # pyright: ignore[reportArgumentType]

    def is_argument(self, value: SSAValue) -> bool:
        return value.owner is self.function.body.block

    def reach(self, members: Collection[Operation], wanted: Iterable[SSAValue] = ()) -> "Reach":
        """What it takes to run these statements and to have these values. Members need their arrays' extents too."""
        ops, ports, own = set(members), set[SSAValue](), set(members)
        pending = [*wanted, *(value for op in members for value in self._inputs[op])]
        while pending:
            owner = (value := pending.pop()).owner
            if isinstance(owner, Operation) and (owner in own or owner not in self.homes):
                pending += self._inputs[owner] if owner not in ops else ()
                ops.add(owner)
            elif value not in ports:
                ports.add(value)
                if members and isinstance(value.type, ArrayType) and not self.is_argument(value):
                    pending += (extent for extent in extents_of(value) if not isinstance(extent, int))
        return Reach(sorted(ops, key=self.order.__getitem__), sorted(ports, key=self.place_of))


class Reach(NamedTuple):
    ops: list[Operation]
    ports: list[SSAValue]


def _is_stored(op: Operation) -> bool:
    if isinstance(op, StageOp | UpdateOp):
        is_final = not any(isinstance(use.operation, UpdateOp) for use in op.result.uses)
        return is_final and (isinstance(op, UpdateOp) or len(op.extents) == image.array_type(op.result).rank)
    return isinstance(op, LaunchOp)


def _is_exported_constant(op: Operation) -> bool:
    """Whether it is a table that an output or a loop takes as it is."""
    pending: list[SSAValue] = [*op.results] if isinstance(op, TableOp | WeightsOp) else []
    while pending:
        for user in (use.operation for use in pending.pop().uses):
            if isinstance(user, RepeatOp | NextOp | ReturnOp):
                return True
            pending += user.results if isinstance(user, ShapedOp) else ()
    return False
