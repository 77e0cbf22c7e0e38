"""Spells out affine maps as index arithmetic."""

from collections import ChainMap
from collections.abc import Sequence
from functools import reduce

from xdsl.context import Context
from xdsl.dialects.builtin import IndexType, IntegerAttr, ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.traits import IsolatedFromAbove

from lamina.dialects.upstream import OPS, affine

_INDEX = IndexType()
_Known = ChainMap[object, SSAValue]


class LowerAffinePass(ModulePass):
    """Turns `affine` loops, loads and stores into `scf`, `memref` and `arith` ones, which keep their attributes.

    `floordiv` and `mod` round down below zero too. A subexpression is computed once where that dominates its uses.
    """

    name = "lower-affine"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _lower_block(op.body.block, ChainMap())


def _lower_block(block: Block, known: _Known) -> None:
    for op in list(block.ops):
        if op.name.startswith("affine."):
            op = lower_one(op, known)
        for region in op.regions:
            for inner in region.blocks:
                _lower_block(inner, ChainMap() if op.has_trait(IsolatedFromAbove) else known.new_child())


def lower_one(op: Operation, known: _Known | None = None) -> Operation:
    """Lowers an op in place, but not the ops inside it."""
    arithmetic = _Arithmetic(op, ChainMap() if known is None else known)
    if isinstance(op, affine.MapOp):
        name = "maxsi" if isinstance(op, affine.MaxOp) else "minsi"
        Rewriter.replace_op(op, [], [arithmetic.fold(name, arithmetic.results(op.map.data, op.args))])
        return op
    lowered = _lowered(op, arithmetic)
    lowered.attributes, lowered.location = op.attributes, op.location
    Rewriter.replace_op(op, lowered)
    return lowered


def _lowered(op: Operation, arithmetic: "_Arithmetic") -> Operation:
    match op:
        case affine.LoadOp():
            operands = [op.memref, *arithmetic.results(op.map.data, op.indices)]
            return OPS["memref.load"].create(operands=operands, result_types=op.result_types)
        case affine.StoreOp():
            operands = [op.value, op.memref, *arithmetic.results(op.map.data, op.indices)]
            return OPS["memref.store"].create(operands=operands)
        case affine.ForOp():
            lower = arithmetic.fold("maxsi", arithmetic.results(op.lower_map.data, op.lower_operands))
            upper = arithmetic.fold("minsi", arithmetic.results(op.upper_map.data, op.upper_operands))
            operands = [lower, upper, arithmetic.constant(op.step.value.data), *op.inits]
            return OPS["scf.for"].create(operands=operands, result_types=op.result_types, regions=[op.detach_region(0)])
        case _:
            return OPS["scf.yield"].create(operands=op.operands)


class _Arithmetic:
    """Builds index arithmetic before one op."""

    def __init__(self, before: Operation, known: _Known) -> None:
        self._before, self._known = before, known

    def results(self, map: AffineMap, operands: Sequence[SSAValue]) -> list[SSAValue]:
        return [self._value(result, operands[: map.num_dims], operands[map.num_dims :]) for result in map.results]

    def fold(self, name: str, values: Sequence[SSAValue]) -> SSAValue:
        return reduce(lambda a, b: self._binary(name, a, b), values)

    def constant(self, number: int) -> SSAValue:
        if (known := self._known.get(number)) is not None:
            return known
        return self._add(number, "constant", [], value=IntegerAttr(number, _INDEX, truncate_bits=True))

    def _binary(self, name: str, a: SSAValue, b: SSAValue) -> SSAValue:
        known = self._known.get((name, a, b))
        return self._add((name, a, b), name, [a, b]) if known is None else known

    def _add(self, key: object, name: str, operands: list[SSAValue], **properties: Attribute) -> SSAValue:
        op = OPS[f"arith.{name}"].create(operands=operands, result_types=[_INDEX], properties=properties)
        assert self._before.parent
        self._before.parent.insert_op_before(op, self._before)
        self._known[key] = op.results[0]
        return op.results[0]

    def _value(self, expression: AffineExpr, dims: Sequence[SSAValue], symbols: Sequence[SSAValue]) -> SSAValue:
        match expression:
            case AffineConstantExpr(number):
                return self.constant(number)
            case AffineDimExpr(position):
                return dims[position]
            case AffineSymExpr(position):
                return symbols[position]
            case AffineBinaryOpExpr(AffineBinaryOpKind.Mod, lhs, AffineConstantExpr(n)) if n > 0 and n.bit_count() == 1:
                return self._binary("andi", self._value(lhs, dims, symbols), self.constant(n - 1))
            case _:
                assert isinstance(expression, AffineBinaryOpExpr)
                a, b = self._value(expression.lhs, dims, symbols), self._value(expression.rhs, dims, symbols)
                return self._combine(expression.kind, a, b)

    def _combine(self, kind: AffineBinaryOpKind, a: SSAValue, b: SSAValue) -> SSAValue:
        match kind:
            case AffineBinaryOpKind.Add:
                return self._binary("addi", a, b)
            case AffineBinaryOpKind.Mul:
                return self._binary("muli", a, b)
            case AffineBinaryOpKind.FloorDiv:
                return self._binary("floordivsi", a, b)
            case AffineBinaryOpKind.Mod:
                return self._binary("subi", a, self._binary("muli", self._binary("floordivsi", a, b), b))
            case AffineBinaryOpKind.CeilDiv:
                zero = self.constant(0)
                return self._binary("subi", zero, self._binary("floordivsi", self._binary("subi", zero, a), b))
