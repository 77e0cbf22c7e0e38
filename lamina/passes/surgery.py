"""Erases, moves and copies ops, for any pass."""

from collections.abc import Callable, Iterable, Sequence

from xdsl.ir import Block, Operation, SSAValue

from lamina.passes import ops


def erase(op: Operation) -> None:
    """Whatever still uses its results must go too."""
    op.detach()
    op.drop_all_references()


def redirect(old: Iterable[SSAValue], new: Iterable[SSAValue]) -> None:
    """Moves the uses of each value to another, which keeps its own name."""
    for value, successor in zip(old, new, strict=True):
        for use in tuple(value.uses):
            use.operation.operands[use.index] = successor


def replace(op: Operation, values: Iterable[SSAValue]) -> None:
    redirect(op.results, values)
    erase(op)


def end_of(block: Block) -> Operation:
    assert block.last_op
    return block.last_op


def inline(block: Block, arguments: Sequence[SSAValue], before: Operation) -> Sequence[SSAValue]:
    """Moves all but the terminator out of the block, and gives the terminator's operands."""
    assert before.parent
    redirect(block.args, arguments)
    *body, end = block.ops
    before.parent.insert_ops_before([block.detach_op(op) for op in body], before)
    return tuple(end.operands)


def start_of(block: Block) -> Operation:
    assert block.first_op
    return block.first_op


def move(moved: Iterable[Operation], before: Operation) -> None:
    assert before.parent
    for op in moved:
        op.detach()
        before.parent.insert_op_before(op, before)


def inputs_of(op: Operation) -> list[SSAValue]:
    """Its operands, and the values that its regions take from around it."""
    return [*dict.fromkeys((*op.operands, *captured_by(op)))] if op.regions else list(op.operands)


def captured_by(holder: Operation) -> list[SSAValue]:
    """The values that its regions take from around it, in the order of their first uses."""
    inner = [op for region in holder.regions for op in region.walk()]
    inside = {*inner, *(op.parent for op in inner)}
    return [*dict.fromkeys(value for op in inner for value in op.operands if value.owner not in inside)]


def recompute(
    values: Iterable[SSAValue], before: Operation, wanted: Callable[[SSAValue], bool], copies: dict[SSAValue, SSAValue]
) -> None:
    """Copies the ops that give those of the values which are `wanted`, and so on for their inputs, into `copies`."""
    assert before.parent
    pending = [*values][::-1]
    while pending:
        value = pending[-1]
        if value not in copies and wanted(value):
            op = ops.owner(value)
            if missing := [each for each in inputs_of(op) if each not in copies and wanted(each)]:
                pending += missing[::-1]
                continue
            copy = op.clone(copies)
            copy.location = op.location
            before.parent.insert_op_before(copy, before)
        pending.pop()


def substitute(users: Iterable[Operation], replacements: dict[SSAValue, SSAValue]) -> None:
    for op in users:
        for position, operand in enumerate(op.operands):
            if operand in replacements:
                op.operands[position] = replacements[operand]
