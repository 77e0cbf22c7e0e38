"""The passes that tidy any level: `cse`, `dce` and `canonicalize`."""

import numpy as np
from xdsl.context import Context
from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.builtin import AnyFloat, FloatAttr, IntegerAttr, IntegerType, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.transforms.canonicalize import CanonicalizePass as StockCanonicalizePass
from xdsl.transforms.common_subexpression_elimination import CSEDriver
from xdsl.transforms.dead_code_elimination import dce
from xdsl.utils.hints import isa

from lamina.dialects.image import ELEMENTS, ScalarOp, StageOp


class _KeepStagesApart(CSEDriver):
    def _simplify_operation(self, op: Operation) -> None:
        # Two equal stages are two arrays, since each may be updated in place.
        if not isinstance(op, StageOp):
            super()._simplify_operation(op)


class CsePass(ModulePass):
    """Computes equal operations once."""

    name = "cse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _KeepStagesApart().simplify(op)


class DcePass(ModulePass):
    """Removes the operations that have no effect and whose results nothing uses."""

    name = "dce"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        dce(op)  # xDSL's pass of this name would keep whatever a dead stage reads


class CanonicalizePass(ModulePass):
    """Folds constants, applies each op's simplifications, and removes dead code."""

    name = "canonicalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for scalar in [nested for nested in op.walk() if isinstance(nested, ScalarOp)]:
            _fold(scalar)
        dce(op)
        StockCanonicalizePass().apply(ctx, op)


def _constant(value: SSAValue) -> np.generic | None:
    if isinstance(value.owner, ConstantOp) and isa(attribute := value.owner.value, IntegerAttr | FloatAttr):
        return ELEMENTS[value.type].dtype.type(attribute.value.data)
    return None


def _fold(op: ScalarOp) -> None:
    known = [constant for operand in op.operands if (constant := _constant(operand)) is not None]
    if len(known) < len(op.operands):
        return
    number, type = op.OPERATION(*known).item(), op.result.type
    assert isa(type, IntegerType | AnyFloat)
    attribute = IntegerAttr(int(number), type) if isinstance(type, IntegerType) else FloatAttr(number, type)
    Rewriter.replace_op(op, ConstantOp(attribute))
