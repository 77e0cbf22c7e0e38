"""What a kernel does with each of its values and buffers."""

from collections import defaultdict

from xdsl.dialects.arith import IntegerOverflowAttr
from xdsl.ir import Block, Operation, SSAValue

from lamina.backends.opencl.idioms import Idiom, idiom_of
from lamina.dialects.upstream.gpu_kernels import Space, space_of
from lamina.passes import ops
from lamina.target import Device

WRAPPING = ("arith.addi", "arith.subi", "arith.muli", "arith.shli")
VIEWS = ("memref.cast", "memref.view", "memref.subview")
READS = ("memref.load", "vector.load", "vector.maskedload", "vector.gather")
# The position of the buffer among the operands.
_WRITES = {"memref.store": 1, "vector.store": 1, "memref.atomic_rmw": 1, "vector.maskedstore": 0, "vector.scatter": 0}
_SIGNED = ("arith.sitofp", "arith.index_cast", "math.absi")


def cannot_overflow(op: Operation) -> bool:
    flags = op.properties.get("overflowFlags")
    return isinstance(flags, IntegerOverflowAttr) and "nsw" in flags.data


def signedness(name: str, op: Operation) -> bool | None:
    """Whether an op takes its integers as signed, or None if it makes no difference."""
    if name in WRAPPING:
        return cannot_overflow(op)
    if name == "arith.cmpi":
        return {"s": True, "u": False}.get(ops.predicate_of(op)[0])
    if name.startswith("saturate") or name.endswith("si") or name in _SIGNED:
        return True
    return False if name.endswith("ui") or name in ("arith.uitofp", "mul_hi") else None


def root_of(buffer: SSAValue) -> SSAValue:
    while isinstance(buffer.owner, Operation) and buffer.owner.name in VIEWS:
        buffer = buffer.owner.operands[0]
    return buffer


def _is_idle_hint(op: Operation, device: Device) -> bool:
    return op.name == "memref.prefetch" and (
        device.is_gpu
        or not isinstance(root_of(op.operands[0]).owner, Block)
        or space_of(op.operands[0]) is not Space.GLOBAL
    )


class Usage:
    """`idioms` has the ops that are needed, and `users` those of them that take each value."""

    def __init__(self, kernel: Operation, device: Device) -> None:
        self.idioms: dict[Operation, Idiom] = {}
        self.users: dict[SSAValue, list[Operation]] = defaultdict(list)
        self.written: set[SSAValue] = set()
        self.barriers: list[Operation] = []
        self._loaded: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        self._accesses: dict[SSAValue, list[int]] = defaultdict(list)
        self._places = {op: place for place, op in enumerate(kernel.walk())}
        for op, place in reversed(self._places.items()):
            is_pure = op.results and not op.regions and op.name not in _WRITES
            if (is_pure and self.users.keys().isdisjoint(op.results)) or _is_idle_hint(op, device):
                continue
            self.idioms[op] = idiom_of(op, device)
            for operand in self.idioms[op].operands:
                self.users[operand].append(op)
            if op.name in READS:
                self._loaded[op.operands[0]].append(op.results[0])
                self._accesses[root_of(op.operands[0])].append(place)
            elif op.name in _WRITES:
                self.written.add(buffer := root_of(op.operands[_WRITES[op.name]]))
                self._accesses[buffer].append(place)
            elif op.name == "gpu.barrier":
                self.barriers.append(op)

    def wants_signed(self, *values: SSAValue) -> bool | None:
        """Which type would spare the most casts. One unsigned operand is enough to make a scalar sum wrap."""
        wishes = {signedness(self.idioms[user].name, user) for value in values for user in self.users.get(value, ())}
        return True if True in wishes else False if False in wishes else None

    def holds_signed(self, buffer: SSAValue) -> bool:
        wish = self.wants_signed(*self._loaded[buffer])
        return ops.bits_of(buffer) >= 32 if wish is None else wish

    def orders_global_memory(self, barrier: Operation) -> bool:
        """Whether a global buffer that is written may be used on both sides of the barrier."""
        outermost = inner = barrier
        while (inner := inner.parent_op()) in self._places and inner:
            outermost = inner if inner.name in ("scf.for", "scf.while") else outermost
        first, last = self._places[outermost], self._places[next(outermost.walk(reverse=True, region_first=True))]
        uses = (self._accesses[buffer] for buffer in self.written if space_of(buffer) is Space.GLOBAL)
        return any(min(places) < last and max(places) > first for places in uses)
