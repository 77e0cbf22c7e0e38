"""Rules for `scf`, and those that `affine` shares with it."""

from collections.abc import Sequence
from typing import Any, cast

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, Region, SSAValue

from lamina.dialects.upstream.defining import bits_of, constant_of
from lamina.passes.cleanup.editor import Editor, Outcome, redirected, rule
from lamina.passes.cleanup.rules.arith import negated_condition
from lamina.passes.surgery import end_of, erase, inline


def take(op: Operation, region: Region) -> Sequence[SSAValue]:
    """Puts the branch that is sure to run before the op, and gives what it yields."""
    return inline(region.block, (), op) if region.first_block else ()


def _is_from_outside(value: SSAValue, block: Block) -> bool:
    return (value.owner.parent if isinstance(value.owner, Operation) else value.owner) is not block


def forward_carried(loop: Operation, inits: Sequence[SSAValue], runs: bool) -> bool:
    """A carried value may never change; or, if the loop `runs` at all, end as one from outside."""
    body, has_changed = loop.regions[0].block, False
    for init, argument, last, result in zip(inits, body.args[1:], end_of(body).operands, loop.results, strict=True):
        if last is argument or last is init:
            has_changed |= redirected(argument, init) | redirected(result, init)
        elif runs and _is_from_outside(last, body):
            has_changed |= redirected(result, last)
    return has_changed


def _trip_count(lower: SSAValue, upper: SSAValue, step: SSAValue, is_unsigned: bool = False) -> int | None:
    if lower is upper:
        return 0
    if None in (numbers := [constant_of(value) for value in (lower, upper, step)]):
        return None
    start, end, stride = (number % (1 << bits_of(step.type)) if is_unsigned else number for number in numbers)
    return max(-((start - end) // stride), 0) if stride > 0 else None


@rule("scf.for")
def short_loop(op: scf.ForOp, edit: Editor) -> Outcome:
    count = _trip_count(op.lb, op.ub, op.step, "unsignedCmp" in op.properties)
    if count == 0:
        return op.iter_args
    if count == 1:
        return inline(op.body.block, [op.lb, *op.iter_args], op)
    return forward_carried(op, op.iter_args, runs=count is not None)


@rule("scf.parallel")
def short_parallel_loop(op: scf.ParallelOp, edit: Editor) -> Outcome:
    counts = set(map(_trip_count, op.lowerBound, op.upperBound, op.step))
    if 0 in counts:
        return op.initVals
    if counts != {1}:
        return None
    values, combiners = inline(op.body.block, op.lowerBound, op), end_of(op.body.block).regions
    return [inline(each.block, pair, op)[0] for each, *pair in zip(combiners, op.initVals, values, strict=True)]


@rule("scf.while")
def loop_that_stops_at_once(op: scf.WhileOp, edit: Editor) -> Outcome:
    before = op.before_region.block
    return inline(before, op.arguments, op)[1:] if constant_of(end_of(before).operands[0]) == 0 else None


@rule("scf.if")
def known_branch(op: scf.IfOp, edit: Editor) -> Outcome:
    """The condition is a constant, or that of an `scf.if` around this one."""
    if (number := constant_of(op.cond)) is not None:
        return take(op, op.regions[not number])
    region = op.parent_region()
    while region and (holder := region.parent):
        if holder.name == op.name and holder.operands[0] is op.cond:
            return take(op, op.regions[holder.regions.index(region)])
        region = holder.parent_region()
    return None


@rule("scf.if")
def swap_branches(op: scf.IfOp, edit: Editor) -> Outcome:
    if not op.false_region.first_block or not (plain := negated_condition(op.cond)):
        return None
    op.operands, op.regions = [plain], op.regions[::-1]
    return True


@rule("scf.if")
def select_results(op: scf.IfOp, edit: Editor) -> Outcome:
    """A result that both branches take from outside needs no branch."""
    if not op.results:
        return None
    first, second = (region.block for region in op.regions)
    has_changed = False
    for result, a, b in zip(op.results, end_of(first).operands, end_of(second).operands, strict=True):
        if result.first_use and _is_from_outside(a, first) and _is_from_outside(b, second):
            has_changed = redirected(result, edit.new("arith.select", op.cond, a, b, type=result.type))
    return has_changed


@rule("scf.if", "affine.if")
def drop_empty_else(op: Operation, edit: Editor) -> Outcome:
    if op.results or not (block := op.regions[1].first_block) or block.first_op is not block.last_op:
        return None
    op.regions[1].erase_block(block)
    return True


@rule("scf.if")
def join_branches(op: scf.IfOp, edit: Editor) -> Outcome:
    """Two in a row on one condition, without results."""
    other = op.next_op
    if not isinstance(other, scf.IfOp) or other.cond is not op.cond or op.results or other.results:
        return None
    for first, second in zip(op.regions, other.regions, strict=True):
        if not first.first_block:
            second.move_blocks(first)
        elif second.first_block:
            inline(second.block, (), end_of(first.block))
    erase(other)
    return True


@rule("scf.index_switch")
def known_case(op: scf.IndexSwitchOp, edit: Editor) -> Outcome:
    if (number := constant_of(op.arg)) is None:
        return None
    cases = dict(zip(cast(Any, op.cases).get_values(), op.case_regions, strict=True))
    return take(op, cases.get(number, op.default_region))


@rule("scf.execute_region")
def inline_region(op: scf.ExecuteRegionOp, edit: Editor) -> Outcome:
    if "no_inline" in op.properties or op.region.first_block is not op.region.last_block:
        return None
    return take(op, op.region) if end_of(op.region.block).name == "scf.yield" else None
