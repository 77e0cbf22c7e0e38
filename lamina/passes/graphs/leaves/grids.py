"""Loops over a grid, and arrays with a place for each of its instances."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Attribute, Block, Operation, SSAValue

from lamina.dialects import facts
from lamina.dialects.hpvm import AXES
from lamina.dialects.upstream.defining import SEGMENT_SIZES, segment_sizes
from lamina.passes import ops
from lamina.passes.ops import Index, number_or_value
from lamina.passes.plain.code import Code
from lamina.passes.surgery import end_of
from lamina.signature import MAX_INDEX


def counts_of(code: Code, grid: Sequence[Index]) -> list[Index]:
    """A size below zero gives no instances, as it would give a loop no rounds."""
    counts = [number_or_value(size) for size in grid]
    return [max(n, 0) if isinstance(n, int) else code.make("arith.maxsi", [n, code.index(0)]) for n in counts]


def allocate(code: Code, element: Attribute, extents: Sequence[Index]) -> SSAValue:
    dynamic = [extent for extent in extents if not isinstance(extent, int)]
    type = MemRefType(element, [extent if isinstance(extent, int) else DYNAMIC_INDEX for extent in extents])
    return code.make("memref.alloc", dynamic, type, **{SEGMENT_SIZES: segment_sizes(len(dynamic), 0)})


def empty_loop(code: Code, start: Index, stop: Index) -> Operation:
    body = Block([ops.create("scf.yield", [])], arg_types=[ops.INDEX])
    return code.add(ops.with_blocks("scf.for", [code.index(start), code.index(stop), code.index(1)], [], body))


def counter_of(loop: Operation) -> SSAValue:
    return loop.regions[0].block.args[0]


def body_end(loop: Operation) -> Operation:
    return end_of(loop.regions[0].block)


def nest_over(code: Code, grid: Sequence[Index], role: str) -> list[Operation]:
    """Empty loops for x, y and z, of which x is the innermost. `role` is `block` or `thread`."""
    loops: list[Operation] = []
    for axis, size in reversed([*zip(AXES, grid, strict=False)]):
        loops.insert(0, loop := empty_loop(code, 0, size))
        facts.put(loop, facts.GPU, f"{role}.{axis}")
        facts.put(loop, facts.COUNTER, (0, MAX_INDEX - 1))
        counter_of(loop).name_hint, code = f"{role}_{axis}", Code(body_end(loop))
    return loops


def role_of(op: Operation) -> str:
    """Such as `thread.x`, or nothing if it is no loop over instances."""
    return facts.get(op, facts.GPU, "")
