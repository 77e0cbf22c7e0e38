"""Checks that every value is defined before it is used, which xDSL does not."""

from collections.abc import Iterator

from xdsl.ir import Block, BlockArgument, ErasedSSAValue, Operation, OpResult, Region, SSAValue
from xdsl.traits import IsolatedFromAbove

from lamina.dialects.dominators import dominator_tree
from lamina.dialects.traits import has_trait
from lamina.dialects.verify.invalid import InvalidOp


def check_dominance(root: Operation) -> list[Operation]:
    """Gives all the ops, with each that can be reached after those that define its operands."""
    checker = _Checker()
    checker.order.append(root)
    checker.check_inside(root, set())
    return checker.order


class _Checker:
    def __init__(self) -> None:
        self.order: list[Operation] = []

    def check_inside(self, op: Operation, visible: set[SSAValue]) -> None:
        if has_trait(type(op), IsolatedFromAbove):
            visible = set()
        for region in op.regions:
            if region.first_block:
                self._check_region(region, region.first_block, visible)

    def _check_region(self, region: Region, entry: Block, visible: set[SSAValue]) -> None:
        """Walks the dominator tree, with `visible` holding the values of the blocks above."""
        children = dominator_tree(region)
        pending: list[Block | list[SSAValue]] = [entry]
        while pending:
            if isinstance(step := pending.pop(), list):
                visible.difference_update(step)
            else:
                pending += [self._check_block(step, visible), *reversed(children[step])]
        if dead := [block for block in region.blocks if block not in children]:
            # Every block dominates one that is never reached.
            everything = list(_values_of(region))
            for block in dead:
                visible.update(everything if block is dead[0] else ())
                self._check_block(block, visible)
            visible.difference_update(everything)

    def _check_block(self, block: Block, visible: set[SSAValue]) -> list[SSAValue]:
        """Adds the block's values to `visible`, and returns them."""
        defined: list[SSAValue] = list(block.args)
        visible.update(defined)
        op = block.first_op
        while op is not None:
            self.order.append(op)
            if not visible.issuperset(op.operands):
                raise _fault(op, visible)
            if op.regions:
                self.check_inside(op, visible)
            defined += op.results
            visible.update(op.results)
            op = op.next_op
        return defined


def _values_of(region: Region) -> Iterator[SSAValue]:
    for block in region.blocks:
        yield from block.args
        yield from (result for op in block.ops for result in op.results)


def _fault(op: Operation, visible: set[SSAValue]) -> InvalidOp:
    position, value = next(pair for pair in enumerate(op.operands) if pair[1] not in visible)
    if isinstance(value, ErasedSSAValue):
        return InvalidOp(op, f"operand #{position} has been erased")
    scope = op.parent_op()
    while scope and not has_trait(type(scope), IsolatedFromAbove):
        scope = scope.parent_op()
    is_defined = isinstance(value, OpResult | BlockArgument)  # not so if the op defines it, in a region of its own
    if scope and is_defined and (value.owner is scope or not scope.is_ancestor(value.owner)):
        return InvalidOp(op, "using value defined outside the region")
    if op.name == "hpvm.node" and isinstance(value, OpResult) and (source := value.op).name == op.name:
        edge = f"an edge from {source.properties['label']}, which does not come before it"
        return InvalidOp(op, f"expected an acyclic graph, with each node after those that feed it, found {edge}")
    name = f" (%{value.name_hint})" if value.name_hint else ""
    return InvalidOp(op, f"operand #{position} does not dominate this use{name}")
