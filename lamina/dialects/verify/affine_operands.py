"""Checks that the operands of affine maps and sets are valid dims and symbols."""

from collections.abc import Sequence

from xdsl.ir import Operation

from lamina.dialects.upstream import affine
from lamina.dialects.upstream.affine_values import Role, Roles
from lamina.dialects.verify.invalid import InvalidOp


def check_affine_operands(ops: Sequence[Operation]) -> None:
    roles = Roles()
    for op in ops:
        if type(op) is affine.ApplyOp:  # which may also take values that are neither, as in an `scf` loop
            if any(roles.of(symbol) is Role.DIM for symbol in op.operands[op.map.data.num_dims :]):
                raise InvalidOp(op, "dimensional operand cannot be used as a symbol")
        elif op.name.startswith("affine.") and not isinstance(op, affine.MapOp):
            for use in affine.map_uses(op):
                for position, operand in enumerate(use.operands):
                    is_dim = position < use.attribute.data.num_dims
                    if roles.of(operand) < (Role.DIM if is_dim else Role.SYMBOL):
                        raise InvalidOp(op, f"operand cannot be used as a {'dimension id' if is_dim else 'symbol'}")
