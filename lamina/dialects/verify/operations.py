"""Checks each op by its own verifier, and how each block ends."""

import sys

from xdsl.ir import Block, Operation, Region
from xdsl.irdl import IRDLOperation, OptionalDef, VerificationContext
from xdsl.traits import IsTerminator, NoTerminator

from lamina.dialects.image.scalar_ops import SCALAR_OPS
from lamina.dialects.traits import has_trait, may_have_trait
from lamina.dialects.upstream import OPS
from lamina.dialects.upstream.cf import edges
from lamina.dialects.verify.invalid import InvalidOp, blaming

_PLAIN_HOLDERS = ("affine.for", "affine.if", "scf.for", "scf.if")  # whose verifiers look only at how their blocks end
_SCALAR = {op.name for op in SCALAR_OPS.values()}
_FUNCTIONS = ("func.func", "llvm.func")  # passes make xDSL's, whose verifiers would check dominance again

Passed = dict[tuple[int, ...], list[object]]
"""The forms of ops that have passed. Their parts are told apart by identity, which is quick, and so are kept alive."""


def check_operations(op: Operation, passed: Passed) -> None:
    """An op's verifier may rely on the ops inside it. Ops of one form fare alike."""
    if op.regions and op.name not in _PLAIN_HOLDERS:
        _check_properties(op)
    for region in op.regions:
        for block in region.blocks:
            inner = block.first_op
            while inner is not None:
                check_operations(inner, passed)
                inner = inner.next_op
            _check_end(op, block)
    if op.next_op is not None and (op.successor_uses or has_trait(type(op), IsTerminator)):
        raise InvalidOp(op, "must be the last operation in the parent block")
    form = _form(op)
    if (key := tuple(map(id, form))) not in passed:
        with blaming(op):
            (OPS[op.name] if op.name in _FUNCTIONS else type(op)).verify_(op)
        if form:
            passed[key] = form
    if op.successor_uses:
        _check_branch(op)


def _check_properties(op: Operation) -> None:
    """Before the ops inside it, since a terminator's verifier reads them."""
    if not isinstance(op, IRDLOperation):
        return
    declared = op.get_irdl_definition()
    for definitions, given in ((declared.properties, op.properties), (declared.attributes, op.attributes)):
        for name, definition in definitions.items():
            if name in given:
                with blaming(op):
                    definition.constr.verify(given[name], VerificationContext())
            elif not isinstance(definition, OptionalDef):
                raise InvalidOp(op, f"requires attribute '{name}'")


def _form(op: Operation) -> list[object]:
    """All that the op's verifier looks at, if that is known."""
    if (op.name not in OPS and op.name not in _SCALAR) or (op.regions and op.name not in _PLAIN_HOLDERS):
        return []
    form = _outline(op)
    if op.next_op is None and not op.successor_uses and (parent := op.parent_op()):
        form += (*_outline(parent), *(op.parent.arg_types if op.parent else ()))
    for region in op.regions:
        for block in region.blocks:
            form += (Block, *block.arg_types, *(_outline(block.last_op) if block.last_op else ()))
        form.append(Region)
    return form


def _outline(op: Operation) -> list[object]:
    types = [value.type for value in (*op.operands, *op.results)]
    counts = len(op.results), len(op.regions), len(op.successor_uses)
    return [type(op), *counts, *types, *map(sys.intern, op.properties), *op.properties.values(), Operation]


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
