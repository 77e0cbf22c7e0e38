"""Checks that the operands of affine maps and sets are valid dims and symbols."""

from collections.abc import Sequence

from xdsl.ir import Operation

from lamina.dialects.upstream import affine
from lamina.dialects.upstream.affine_values import Role, Roles
from lamina.dialects.verify.invalid import InvalidOp


def check_affine_operands(ops: Sequence[Operation]) -> None:
    roles = Roles()
    for op in ops:
        if op.name.startswith("affine.") and not isinstance(op, affine.MinOp | affine.MaxOp):
            for use in affine.map_uses(op):
                for position, operand in enumerate(use.operands):
                    is_dim = position < use.attribute.data.num_dims
                    if roles.of(operand) < (Role.DIM if is_dim else Role.SYMBOL):
                        raise InvalidOp(op, f"operand cannot be used as a {'dimension id' if is_dim else 'symbol'}")
