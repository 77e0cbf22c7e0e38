"""Keeps the update of some lanes a whole store, where there are no mask registers.

LLVM would make it a `vmaskmov`, which takes AMD's processors several times as long.
"""

from xdsl.ir import Operation, SSAValue

from lamina.passes.cursor import Cursor
from lamina.passes.llvm.registers import fenced, fills_registers
from lamina.passes.ops import made_by
from lamina.target import Target


def whole_store(choice: Operation, target: Target) -> SSAValue | None:
    """store(select(mask, v, load(a)), a) -> the same, with the selection behind a fence."""
    result = choice.results[0]
    stored = {use.operation.operands[1] for use in result.uses if use.operation.name == "vector.store"}
    loaded = (load.operands[0] for value in choice.operands if (load := made_by(value, "vector.load")))
    if target.has("avx512bw") or stored.isdisjoint(loaded) or not fills_registers(result):
        return None
    at = Cursor(choice)
    return fenced(at, at.make(choice.name, choice.operands))
