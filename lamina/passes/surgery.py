"""Changes to the IR that many passes share."""

from collections.abc import Iterable, Sequence

from xdsl.ir import Block, Operation, SSAValue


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
