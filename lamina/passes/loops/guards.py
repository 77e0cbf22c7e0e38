"""Puts ops under an `affine.if`, and moves that outward."""

from collections.abc import Sequence

from xdsl.dialects.builtin import AffineSetAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineSet
from xdsl.rewriter import InsertPoint, Rewriter

from lamina.analysis.affine import nests
from lamina.analysis.affine.forms import Form, map_of
from lamina.dialects.upstream.affine import ForOp, IfOp, YieldOp
from lamina.dialects.upstream.affine_expressions import constraint


def guard(body: Sequence[Operation], conditions: Sequence[Form], otherwise: Sequence[SSAValue] = ()) -> IfOp:
    """Has neighbouring ops run only where every form is zero or above. `otherwise` replaces the last one's results."""
    map, operands = map_of(conditions)
    held = AffineSet(map.data.num_dims, map.data.num_symbols, tuple(constraint(each) for each in map.data.results))
    taken = Block([end := YieldOp()])
    branch = IfOp.create(
        operands=operands,
        result_types=[value.type for value in otherwise],
        properties={"condition": AffineSetAttr(held)},
        regions=[Region(taken), Region(Block([YieldOp(*otherwise)]) if otherwise else ())],
    )
    for op in branch.walk():
        op.location = body[0].location
    Rewriter.insert_op(branch, InsertPoint.before(body[0]))
    move(body, InsertPoint.before(end))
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
        move(nests.body_ops(branch), InsertPoint.before(branch))
        move([branch], InsertPoint.before(loop))
        move([loop], InsertPoint.at_start(branch.regions[0].block))


def move(moved: Sequence[Operation], place: InsertPoint) -> None:
    for op in moved:
        op.detach()
    Rewriter.insert_op(moved, place)
