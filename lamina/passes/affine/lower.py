"""Spells out affine maps as index arithmetic."""

from collections import ChainMap
from collections.abc import Sequence
from functools import partial, reduce

from xdsl.context import Context
from xdsl.dialects.builtin import IndexType, IntegerAttr, ModuleOp, i1
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineConstraintKind,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSet,
    AffineSymExpr,
)
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.traits import IsolatedFromAbove

from lamina.dialects.traits import has_trait
from lamina.dialects.upstream import OPS, affine
from lamina.dialects.upstream.affine_expressions import ADD, FLOORDIV, MOD, MUL, combine, negated
from lamina.dialects.upstream.defining import SEGMENT_SIZES, segment_sizes
from lamina.passes import ops
from lamina.passes.affine.reduction_kinds import COMBINERS, neutral

_INDEX = IndexType()
_ACCESSES = {
    "affine.load": "memref.load",
    "affine.store": "memref.store",
    "affine.vector_load": "vector.load",
    "affine.vector_store": "vector.store",
    "affine.prefetch": "memref.prefetch",
}
_PREDICATES = {AffineConstraintKind.eq: "eq", AffineConstraintKind.ge: "sge", AffineConstraintKind.le: "sle"}
_Known = ChainMap[object, SSAValue]


class LowerAffinePass(ModulePass):
    """Turns `affine` ops into `scf`, `memref`, `vector` and `arith` ones, which keep their attributes.

    `floordiv` and `mod` round down below zero too. A subexpression is computed once where that dominates its uses.
    """

    name = "lower-affine"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _lower_block(op.body.block, ChainMap())


def lower_one(op: Operation) -> None:
    """Lowers an `affine` op that has no regions."""
    _lower(op, ChainMap())


def lower_inside(op: Operation) -> None:
    """Lowers the `affine` ops in an op that has one block."""
    _lower_block(op.regions[0].block, ChainMap())


def _lower_block(block: Block, known: _Known) -> None:
    for op in list(block.ops):
        lowered = _lower(op, known) if op.name.startswith("affine.") else op
        for region in lowered.regions:
            for inner in region.blocks:
                _lower_block(inner, ChainMap() if has_trait(type(op), IsolatedFromAbove) else known.new_child())


def _lower(op: Operation, known: _Known) -> Operation:
    """Gives the op that now has the regions, if there are any."""
    lowered = _lowered(op, _Arithmetic(op, known))
    if not isinstance(lowered, Operation):
        Rewriter.replace_op(op, [], lowered)
        return op
    lowered.attributes, lowered.location = op.attributes, op.location
    Rewriter.replace_op(op, lowered)
    return lowered


def _lowered(op: Operation, arithmetic: "_Arithmetic") -> Operation | list[SSAValue]:
    match op:
        case affine.AccessOp():
            leading, indices = op.operands[: op.STORES + 1], op.operands[op.STORES + 1 :]
            hints = {key: value for key, value in op.properties.items() if key != "map"}
            operands = [*leading, *arithmetic.results(op.map.data, indices)]
            return ops.create(_ACCESSES[op.name], operands, *op.result_types, **hints)
        case affine.ForOp():
            lower = arithmetic.fold("maxsi", op.lower_map.data, op.lower_operands)
            upper = arithmetic.fold("minsi", op.upper_map.data, op.upper_operands)
            operands = [lower, upper, arithmetic.constant(op.step.value.data), *op.inits]
            return OPS["scf.for"].create(operands=operands, result_types=op.result_types, regions=[op.detach_region(0)])
        case affine.MapOp():
            return [arithmetic.fold("minsi" if isinstance(op, affine.MinOp) else "maxsi", op.map.data, op.args)]
        case affine.IfOp():
            condition, regions = arithmetic.contains(op.condition.data, op.args), map(op.detach_region, op.regions)
            return OPS["scf.if"].create(operands=[condition], result_types=op.result_types, regions=list(regions))
        case affine.ParallelOp():
            return _parallel(op, arithmetic)
        case affine.DelinearizeIndexOp():
            strides, symbols = _strides(op.basis, len(op.results))
            index = AffineDimExpr(0)
            rests = [index, *(combine(MOD, index, stride) for stride in strides[:-1])]
            digits = tuple(combine(FLOORDIV, rest, stride) for rest, stride in zip(rests, strides, strict=True))
            return arithmetic.results(AffineMap(1, len(symbols), digits), [op.linear_index, *symbols])
        case affine.LinearizeIndexOp():
            strides, symbols = _strides(op.basis, len(op.multi_index))
            terms = (combine(MUL, AffineDimExpr(axis), stride) for axis, stride in enumerate(strides))
            total = AffineMap(len(strides), len(symbols), (reduce(partial(combine, ADD), terms),))
            return arithmetic.results(total, [*op.multi_index, *symbols])
        case _:
            return ops.create("scf.yield", op.operands)


def _strides(basis: Sequence[SSAValue | int], digits: int) -> tuple[list[AffineExpr], list[SSAValue]]:
    """What each digit counts for, and the symbols in that."""
    strides: list[AffineExpr] = [AffineConstantExpr(1)]
    symbols: list[SSAValue] = []
    for size in basis[::-1][: digits - 1]:
        factor = AffineConstantExpr(size) if isinstance(size, int) else AffineSymExpr(len(symbols))
        symbols += [] if isinstance(size, int) else [size]
        strides.insert(0, combine(MUL, strides[0], factor))
    return strides, symbols


def _parallel(loop: affine.ParallelOp, arithmetic: "_Arithmetic") -> Operation:
    lower = [arithmetic.fold("maxsi", map, loop.lower_operands) for map in loop.lower_maps]
    upper = [arithmetic.fold("minsi", map, loop.upper_operands) for map in loop.upper_maps]
    steps = [arithmetic.constant(step) for step in loop.steps]
    if not steps:  # one round, which `scf.parallel` cannot say without a loop
        lower, upper, steps = [arithmetic.constant(0)], [arithmetic.constant(1)], [arithmetic.constant(1)]
        loop.body.block.insert_arg(_INDEX, 0)
    reductions = [(COMBINERS[kind], type) for kind, type in zip(loop.reductions, loop.result_types, strict=True)]
    inits = [arithmetic.place(neutral(loop, *reduction)) for reduction in reductions]
    end = loop.body.block.last_op
    assert end
    regions = [_combining(*reduction) for reduction in reductions]
    Rewriter.replace_op(end, OPS["scf.reduce"].create(operands=end.operands, regions=regions, location=end.location))
    return OPS["scf.parallel"].create(
        operands=[*lower, *upper, *steps, *inits],
        result_types=loop.result_types,
        properties={SEGMENT_SIZES: segment_sizes(len(steps), len(steps), len(steps), len(inits))},
        regions=[loop.detach_region(0)],
    )


def _combining(combiner: str, type: Attribute) -> Region:
    block = Block(arg_types=[type, type])
    combined = ops.create(f"arith.{combiner}", block.args, type)
    block.add_ops([combined, ops.create("scf.reduce.return", combined.results)])
    return Region(block)


class _Arithmetic:
    """Builds index arithmetic before one op."""

    def __init__(self, before: Operation, known: _Known) -> None:
        self._before, self._known = before, known

    def results(self, map: AffineMap, operands: Sequence[SSAValue]) -> list[SSAValue]:
        return [self._value(result, operands[: map.num_dims], operands[map.num_dims :]) for result in map.results]

    def fold(self, name: str, map: AffineMap, operands: Sequence[SSAValue]) -> SSAValue:
        return reduce(partial(self._binary, name), self.results(map, operands))

    def contains(self, set: AffineSet, operands: Sequence[SSAValue]) -> SSAValue:
        tests: list[SSAValue] = []
        for constraint in set.constraints:
            difference = combine(ADD, constraint.lhs, negated(constraint.rhs))
            value = self._value(difference, operands[: set.num_dims], operands[set.num_dims :])
            tests.append(self.place(ops.compare(_PREDICATES[constraint.kind], value, self.constant(0))))
        if not tests:
            return self.place(ops.constant(1, i1))
        return reduce(lambda a, b: self.place(ops.create("arith.andi", [a, b], i1)), tests)

    def place(self, op: Operation) -> SSAValue:
        assert self._before.parent
        op.location = self._before.location
        self._before.parent.insert_op_before(op, self._before)
        return op.results[0]

    def constant(self, number: int) -> SSAValue:
        if (known := self._known.get(number)) is not None:
            return known
        return self._add(number, "constant", [], value=IntegerAttr(number, _INDEX, truncate_bits=True))

    def _binary(self, name: str, a: SSAValue, b: SSAValue) -> SSAValue:
        known = self._known.get((name, a, b))
        return self._add((name, a, b), name, [a, b]) if known is None else known

    def _add(self, key: object, name: str, operands: list[SSAValue], **properties: Attribute) -> SSAValue:
        self._known[key] = value = self.place(ops.create(f"arith.{name}", operands, _INDEX, **properties))
        return value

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
