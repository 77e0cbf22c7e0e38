"""Checks each op by its own verifier, and how each block ends."""

from xdsl.ir import Block, Operation
from xdsl.traits import IsTerminator, NoTerminator

from lamina.dialects.traits import has_trait, may_have_trait
from lamina.dialects.upstream import OPS
from lamina.dialects.upstream.cf import edges
from lamina.dialects.verify.invalid import InvalidOp, blaming

_PLAIN_HOLDERS = ("affine.for", "affine.if", "scf.for", "scf.if")  # whose verifiers look only at how their blocks end


def check_operations(root: Operation) -> None:
    _check(root, set())


def _check(op: Operation, passed: set[tuple[object, ...]]) -> None:
    """An op's verifier may rely on the ops inside it. Equal upstream ops fare alike, so `passed` holds their forms."""
    for region in op.regions:
        for block in region.blocks:
            inner = block.first_op
            while inner is not None:
                _check(inner, passed)
                inner = inner.next_op
            _check_end(op, block)
    if op.next_op is not None and (op.successor_uses or has_trait(type(op), IsTerminator)):
        raise InvalidOp(op, "must be the last operation in the parent block")
    if (form := _form(op)) not in passed:
        with blaming(op):
            op.verify_()
        if form is not None:
            passed.add(form)
    if op.successor_uses:
        _check_branch(op)


def _form(op: Operation) -> tuple[object, ...] | None:
    """All that the op's verifier looks at, if that is known. Attributes are told apart by identity, which is quick."""
    if op.name not in OPS or (op.regions and op.name not in _PLAIN_HOLDERS):
        return None
    form = _outline(op)
    if op.next_op is None and not op.successor_uses and (parent := op.parent_op()):
        form += (_outline(parent), *map(id, op.parent.arg_types if op.parent else ()))
    for region in op.regions:
        for block in region.blocks:
            form += (*map(id, block.arg_types), block.last_op and _outline(block.last_op))
        form += (None,)
    return form


def _outline(op: Operation) -> tuple[object, ...]:
    types = [id(value.type) for value in (*op.operands, *op.results)]
    return (
        type(op),
        len(op.results),
        len(op.regions),
        len(op.successor_uses),
        *types,
        *op.properties,
        *map(id, op.properties.values()),
    )


def _check_end(owner: Operation, block: Block) -> None:
    is_only = block.prev_block is None and block.next_block is None
    if is_only and may_have_trait(type(owner), NoTerminator):
        return
    if block.last_op is None:
        raise InvalidOp(owner, "has an empty block: expect at least a terminator")
    if not may_have_trait(type(block.last_op), IsTerminator):
        raise InvalidOp(block.last_op, "ends a block with no terminator")


def _check_branch(op: Operation) -> None:
    for target in op.successors:
        if target.parent is not op.parent_region():
            raise InvalidOp(op, "has a reference to block defined in another region")
        if target.prev_block is None:
            raise InvalidOp(target.parent_op() or op, "entry block of region may not have predecessors")
    for number, (target, values) in enumerate(edges(op) if op.name in OPS else ()):
        if len(values) != len(target.args):
            counts = f"{len(values)} operands for successor #{number}, but target block has {len(target.args)}"
            raise InvalidOp(op, f"branch has {counts}")
        for position, (value, argument) in enumerate(zip(values, target.args, strict=True)):
            if value.type != argument.type:
                raise InvalidOp(op, f"type mismatch for bb argument #{position} of successor #{number}")
