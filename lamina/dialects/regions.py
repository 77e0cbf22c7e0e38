"""What stands directly inside an op."""

from collections.abc import Iterator

from xdsl.ir import Block, Operation, SSAValue


def ops_directly_in(op: Operation) -> Iterator[Operation]:
    """Each may be erased once it has been given."""
    for block in blocks_of(op):
        inner = block.first_op
        while inner is not None:
            following = inner.next_op
            yield inner
            inner = following


def blocks_of(op: Operation) -> list[Block]:
    return [block for region in op.regions for block in region.blocks]


def values_of(op: Operation) -> list[SSAValue]:
    """Those that it defines: its results, and the arguments of its blocks."""
    return [*op.results, *(argument for block in blocks_of(op) for argument in block.args)]
