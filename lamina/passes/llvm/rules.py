"""What a rule of instruction selection is, and how one is applied."""

from collections.abc import Callable, Sequence

from xdsl.ir import Block, Operation, SSAValue

from lamina.dialects import facts
from lamina.passes import ops
from lamina.target import Target

Rule = Callable[[Operation, Target], SSAValue | None]
"""Adds the ops that replace an op's result and gives their value, or changes nothing and gives None."""

Rules = Sequence[tuple[tuple[str, ...], Rule]]
"""Each for the ops whose names start so."""


def has_lanes(op: Operation) -> bool:
    return op.name == "vector.reduction" or any(map(ops.lanes_of, op.results))


def apply(rule: Rule, names: tuple[str, ...], block: Block, target: Target) -> None:
    changed = False
    for op in [op for op in block.ops if op.name.startswith(names) and has_lanes(op)]:
        if value := rule(op, target):
            if facts.RANGE in op.attributes and isinstance(value.owner, Operation):
                value.owner.attributes[facts.RANGE] = op.attributes[facts.RANGE]
            op.results[0].replace_all_uses_with(value)
            changed = True
    if changed:
        ops.erase_unused(block)
