"""Puts ops under an `affine.if`, and moves that outward."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from lamina.analysis.affine import nests
from lamina.analysis.affine.forms import Form
from lamina.dialects.upstream.affine import ForOp, IfOp
from lamina.passes.loops.building import insert, new_if
from lamina.passes.surgery import end_of, move, start_of


def guard(body: Sequence[Operation], conditions: Sequence[Form], otherwise: Sequence[SSAValue] = ()) -> IfOp:
    """Has neighbouring ops run only where every form is zero or above. `otherwise` replaces the last one's results."""
    branch = new_if(conditions, body[0], [value.type for value in otherwise])
    insert(branch, body[0])
    move(body, end := end_of(branch.then_region.block))
    if otherwise:
        end_of(branch.else_region.block).operands = otherwise
    else:
        branch.else_region.erase_block(0)
    results = body[-1].results if otherwise else ()
    for old, new in zip(results, branch.results, strict=True):
        new.name_hint = old.name_hint
        old.replace_all_uses_with(new)
    end.operands = results
    return branch


def lift(branch: Operation) -> None:
    """Swaps an `affine.if` that has no second branch with each loop that holds nothing else and does not decide it."""
    while isinstance(loop := branch.parent_op(), ForOp) and nests.body_ops(loop) == [branch] and not loop.inits:
        if any(nests.is_inside(operand, loop) for operand in branch.operands):
            return
        move(nests.body_ops(branch), branch)
        move([branch], loop)
        move([loop], start_of(branch.regions[0].block))
