"""Checks that every value is defined before it is used, which xDSL does not."""

from functools import reduce

from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.post_order import PostOrderIterator
from xdsl.traits import IsolatedFromAbove, NoTerminator

from lamina.dialects.verify.invalid import InvalidOp


def check_dominance(root: Operation) -> None:
    _check_inside(root, set())


def _check_inside(op: Operation, visible: set[SSAValue]) -> None:
    if op.has_trait(IsolatedFromAbove):
        visible = set()
    for region in op.regions:
        if not op.has_trait(NoTerminator) and not all(block.first_op for block in region.blocks):
            raise InvalidOp(op, "expected a block that ends with a terminator, found an empty block")
        _check_region(region, visible)


def _check_region(region: Region, visible: set[SSAValue]) -> None:
    """Walks the dominator tree, with `visible` holding the values of the blocks above. Dead blocks go unchecked."""
    if not region.first_block:
        return
    children = _dominator_tree(region) if region.first_block.next_block else {}
    pending: list[Block | list[SSAValue]] = [region.first_block]
    while pending:
        if isinstance(step := pending.pop(), Block):
            pending += [_check_block(step, visible), *children.get(step, ())]
        else:
            visible.difference_update(step)


def _check_block(block: Block, visible: set[SSAValue]) -> list[SSAValue]:
    """Adds the block's values to `visible`, and returns them."""
    defined: list[SSAValue] = list(block.args)
    visible.update(defined)
    for op in block.ops:
        for position, operand in enumerate(op.operands):
            if operand not in visible:
                name = f"%{operand.name_hint}" if operand.name_hint else f"operand {position}"
                raise InvalidOp(op, f"the definition of {name} does not dominate this use, or is out of its scope")
        if op.regions:
            _check_inside(op, visible)
        defined += op.results
        visible.update(op.results)
    return defined


def _dominator_tree(region: Region) -> dict[Block, list[Block]]:
    """Each block's children. A set of blocks is an integer, with a bit for each in reverse post-order."""
    order = list(dict.fromkeys(PostOrderIterator(region.blocks[0])))[::-1]
    sources: dict[Block, list[int]] = {block: [] for block in order}
    for position, block in enumerate(order):
        for successor in block.last_op.successors if block.last_op else ():
            sources.get(successor, []).append(position)
    dominators = [1] + [-1] * (len(order) - 1)
    before = None
    while dominators != before:
        before = dominators.copy()
        for position in range(1, len(order)):
            dominators[position] = (
                reduce(int.__and__, (dominators[s] for s in sources[order[position]])) | 1 << position
            )
    children: dict[Block, list[Block]] = {block: [] for block in order}
    for position in range(1, len(order)):
        children[order[(dominators[position] ^ 1 << position).bit_length() - 1]].append(order[position])
    return children
