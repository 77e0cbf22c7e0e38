"""Rules for `cf`."""

from collections.abc import Iterable

from xdsl.ir import Block, Operation, SSAValue

from lamina.dialects.upstream import OPS
from lamina.dialects.upstream.cf import Edge, SwitchOp, edges, set_edges
from lamina.dialects.upstream.defining import constant_of
from lamina.passes.cleanup.editor import Editor, Outcome, rule
from lamina.passes.surgery import end_of, erase, inline


def _abandon(blocks: Iterable[Block]) -> None:
    """Cuts the edges out of those that nothing leads to any more, so that they hold up no rule in this sweep."""
    pending = list(blocks)
    while pending:
        if (block := pending.pop()).first_use is None and (end := end_of(block)).successor_uses and not end.results:
            pending += end.successors
            erase(end)
            block.add_op(OPS["ub.unreachable"].create(location=end.location))


def _jump(op: Operation, edge: Edge, edit: Editor) -> bool:
    targets = list(op.successors)
    edit.place(OPS["cf.br"].create(operands=edge[1], successors=[edge[0]]))
    erase(op)
    _abandon(targets)
    return True


@rule("cf.assert")
def true_assertion(op: Operation, edit: Editor) -> Outcome:
    return () if constant_of(op.operands[0]) else None


@rule("cf.br")
def merge_blocks(op: Operation, edit: Editor) -> Outcome:
    target, block = op.successors[0], op.parent
    assert block and block.parent
    if target is block or not target.has_one_use():
        return None
    inline(target, tuple(op.operands), op)
    erase(op)
    block.add_op(target.detach_op(end_of(target)))
    block.parent.detach_block(target)
    return True


@rule("cf.cond_br")
def known_successor(op: Operation, edit: Editor) -> Outcome:
    condition, (first, second) = op.operands[0], edges(op)
    if (number := constant_of(condition)) is not None:
        return _jump(op, first if number else second, edit)
    if first[0] is not second[0]:
        return None
    pairs = zip(first[1], second[1], strict=True)
    values = [a if a is b else edit.new("arith.select", condition, a, b, type=a.type) for a, b in pairs]
    return _jump(op, (first[0], values), edit)


@rule("cf.switch")
def known_destination(op: SwitchOp, edit: Editor) -> Outcome:
    default, *others = edges(op)
    if (number := constant_of(op.operands[0])) is not None:
        return _jump(op, others[op.cases.index(number)] if number in op.cases else default, edit)
    return all(edge == default for edge in others) and _jump(op, default, edit)


@rule("cf.br", "cf.cond_br", "cf.switch")
def skip_empty_blocks(op: Operation, edit: Editor) -> Outcome:
    if not any(map(_only_jumps, op.successors)):
        return None
    old = edges(op)
    if (new := [_far_end(edge) for edge in old]) == old:
        return None
    set_edges(op, new)
    _abandon(block for block, _ in old)
    return True


def _only_jumps(block: Block) -> bool:
    jump = block.first_op
    if jump is None or jump.name != "cf.br":
        return False
    return all(use.operation is jump for argument in block.args for use in argument.uses)


def _far_end(edge: Edge) -> Edge:
    """Follows the blocks that only jump, unless they make a cycle, and shortens the way for the next time."""
    chain: dict[Block, None] = {}
    block = edge[0]
    while _only_jumps(block):
        if block in chain:
            return edge
        chain[block] = None
        block = end_of(block).successors[0]
    for block in list(chain)[-2::-1]:
        passed = edges(end_of(block))[0]
        set_edges(end_of(block), [_past(passed)])
        _abandon([passed[0]])
    return _past(edge) if chain else edge


def _past(edge: Edge) -> Edge:
    given: dict[SSAValue, SSAValue] = dict(zip(edge[0].args, edge[1], strict=True))
    target, values = edges(end_of(edge[0]))[0]
    return target, tuple(given.get(value, value) for value in values)
