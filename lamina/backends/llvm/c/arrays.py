"""An array that a C caller gave: its checks, its place in memory, and the copy that may have to stand in for it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import reduce

from xdsl.dialects.builtin import i1, i8, i64
from xdsl.ir import SSAValue

from lamina.backends.llvm.support import system
from lamina.dialects.upstream.llvm import POINTER
from lamina.passes.llvm.builder import FunctionBuilder, Operand
from lamina.scalars import MAX_EXTENT
from lamina.signature import MAX_INDEX, Parameter
from lamina.target import Target

Require = Callable[[SSAValue, str], None]
"""Returns the code of the message from the function, unless the condition holds."""


def any_of(b: FunctionBuilder, conditions: Sequence[SSAValue]) -> SSAValue:
    return reduce(lambda x, y: b.binary("or", x, y), conditions, b.constant(0, i1))


def negated(b: FunctionBuilder, condition: SSAValue) -> SSAValue:
    return b.binary("xor", condition, 1)


class Array:
    """Making one adds its checks. It is a row, of all the dense axes, at each point of the strided ones.

    An empty axis counts as having one element, which compiled code may touch.
    """

    def __init__(
        self,
        b: FunctionBuilder,
        target: Target,
        require: Require,
        parameter: Parameter,
        address: SSAValue,
        extents: Sequence[SSAValue],
    ) -> None:
        self._b, self._target, self._require, self.parameter, self.address = b, target, require, parameter, address
        self._name, self._size = f"`{parameter.name}`", parameter.element.dtype.itemsize
        self._room = system.largest_block(target) // self._size
        longest = MAX_INDEX if parameter.memref else MAX_EXTENT
        for extent in extents:
            require(
                b.compare("ule", extent, longest), f"an extent of {self._name} would be negative or above {longest}"
            )
        self.is_empty = any_of(b, [b.compare("eq", extent, 0) for extent in extents])
        require(b.binary("or", self.is_empty, b.compare("ne", address, b.null())), f"{self._name} is a null pointer")

        extents, counts = [self._at_least(extent, 1) for extent in extents], [b.constant(1)]
        for extent in reversed(extents):
            require(self._fits(counts[0], extent), f"{self._name} would be larger than the address space")
            counts.insert(0, b.binary("mul", counts[0], extent))
        self._extents, self._dense_strides = extents[: parameter.strided_axes], counts[1 : parameter.strided_axes + 1]
        self._count, self._row = counts[0], counts[parameter.strided_axes]
        self.strides = self._dense_strides

    def take_strides(self, given: Sequence[SSAValue], is_dense: SSAValue, is_written: bool) -> None:
        b = self._b
        self.strides = [b.select(is_dense, *pair) for pair in zip(self._dense_strides, given, strict=True)]
        steps = [b.call("llvm.abs", [stride, b.constant(0, i1)], i64) for stride in self.strides]
        for step, extent in zip(steps, self._extents, strict=True):
            self._require(self._fits(step, extent), f"a stride of {self._name} reaches beyond the address space")
        # As `memory.may_overlap_itself` has it: each axis steps over all that those with no longer steps cover.
        for axis, step in enumerate(steps if is_written else ()):
            covered = self._row
            for other in (other for other in range(len(steps)) if other != axis):
                reach = b.binary("mul", steps[other], b.binary("sub", self._extents[other], 1))
                covered = b.binary("add", covered, b.select(b.compare("ule", steps[other], step), reach, 0))
            is_apart = any_of(
                b, [b.compare("uge", step, covered), b.compare("eq", self._extents[axis], 1), self.is_empty]
            )
            self._require(is_apart, f"the strides of {self._name} make its rows overlap")

    def meets(self, other: "Array") -> SSAValue:
        """Whether the stretches of memory that they span do."""
        b, (start, end), (other_start, other_end) = self._b, self._span(), other._span()
        apart = [b.compare("ule", end, other_start), b.compare("ule", other_end, start), self.is_empty, other.is_empty]
        return negated(b, any_of(b, apart))

    def substitute(self, is_wanted: SSAValue, allocate: Callable[[SSAValue, int], SSAValue]) -> list[SSAValue]:
        """The address and strides to compute with: its own, a row of zeros if it is empty, or a dense block."""
        b, address = self._b, self._b.variable(self.address)
        with b.when(b.binary("or", is_wanted, self.is_empty)):
            block = allocate(b.select(self.is_empty, self._row, self._count), self._size)
            b.store(block, address)
            with b.when(self.is_empty):
                system.clear(b, self._target, block, self._in_bytes(self._row))
        strides = (b.select(is_wanted, *pair) for pair in zip(self._dense_strides, self.strides, strict=True))
        return [b.load(address, POINTER), *(b.select(self.is_empty, b.constant(0), stride) for stride in strides)]

    def copy_from(self, block: SSAValue) -> None:
        b, address = self._b, self.address
        with ExitStack() as loops:
            for extent, stride, dense in zip(self._extents, self.strides, self._dense_strides, strict=True):
                index = loops.enter_context(b.count(0, extent))
                address, block = (
                    b.offset(start, self._in_bytes(b.binary("mul", index, step)), i8)
                    for start, step in ((address, stride), (block, dense))
                )
            system.copy(b, self._target, address, block, self._in_bytes(self._row))

    def _span(self) -> tuple[SSAValue, SSAValue]:
        b, below, above = self._b, self._b.constant(0), self._row
        for extent, stride in zip(self._extents, self.strides, strict=True):
            reach = b.binary("mul", stride, b.binary("sub", extent, 1))
            below = b.binary("add", below, b.call("llvm.smin", [reach, 0], i64))
            above = b.binary("add", above, self._at_least(reach, 0))
        origin = b.cast("ptrtoint", self.address, i64)
        return b.binary("add", origin, self._in_bytes(below)), b.binary("add", origin, self._in_bytes(above))

    def _fits(self, count: SSAValue, times: SSAValue) -> SSAValue:
        return self._b.compare("ule", count, self._b.binary("udiv", self._b.constant(self._room), times))

    def _at_least(self, value: SSAValue, least: Operand) -> SSAValue:
        return self._b.call("llvm.smax", [value, least], i64)

    def _in_bytes(self, count: SSAValue) -> SSAValue:
        return self._b.binary("mul", count, self._size)
