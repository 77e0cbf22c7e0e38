"""Reads integer `arith` ops, scalar or vector, back as expressions, to find their ranges and their linear parts."""

from typing import cast

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IndexType
from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue

from lamina.analysis.algebra import apply
from lamina.analysis.expr import Expr, Name, assume, const, kept_whole, node, operation
from lamina.analysis.ranges import FULL, Range
from lamina.dialects import facts
from lamina.dialects.upstream import gpu_kernels
from lamina.dialects.upstream.defining import bits_of, constant_of, element_of
from lamina.passes import ops
from lamina.passes.scalar_code import INTEGER_OPS, INTEGER_TESTS
from lamina.scalars import BOOL, I64

_NAMES = {op: "floordiv" if name == "divide" else name for name, op in INTEGER_OPS.items()} | {"arith.select": "select"}
_TESTS = {predicate: name for name, predicate in INTEGER_TESTS.items()}
_CASTS = ("arith.index_cast", "arith.extui", "arith.extsi", "arith.trunci")
_SIMPLIFIED = ("mul", "floordiv", "shl", "shr")  # by constants, into the forms that strides and division rules expect


class Lifter:
    """Arithmetic on 64-bit integers and on `i1` is seen through. Any other value is a leaf, which `sources` maps back.

    A narrower integer's expression has the same low bits as the value.
    """

    def __init__(self, shared_sums: bool = False) -> None:
        self.sources: dict[Expr, SSAValue] = {}
        self._exprs: dict[SSAValue, Expr] = {}
        self._shared_sums = shared_sums

    def __call__(self, root: SSAValue) -> Expr:
        pending = [root]
        while pending:
            value = pending[-1]
            if value not in self._exprs:
                if missing := [operand for operand in _operands(value) if operand not in self._exprs]:
                    pending += missing
                    continue
                self._exprs[value] = self._lift(value)
            pending.pop()
        return self._exprs[root]

    def _lift(self, value: SSAValue) -> Expr:
        args, type = [self._exprs[v] for v in _operands(value)], BOOL if ops.bits_of(value) == 1 else I64
        if (number := constant_of(value)) is not None:
            return const(bool(number) if type is BOOL else number, type)
        stated = stated_range(value)
        if isinstance(value.owner, Block) or not is_seen_through(value.owner):
            known = stated or _leaf_range(value, args)
            leaf = node("variable", type, (), Name(f"v{len(self.sources)}"), lambda: known)
            self.sources[leaf] = value
            return leaf
        expr = self._computed(value.owner, args)
        expr = assume(expr, stated) if stated else expr
        return kept_whole(expr) if self._shared_sums and len(expr.args) > 1 and not value.has_one_use() else expr

    def _computed(self, op: Operation, args: list[Expr]) -> Expr:
        if op.name == "arith.cmpi":
            return operation(_TESTS[ops.predicate_of(op)], *args)
        if op.name in ("arith.extui", "arith.extsi"):
            bits, letter = ops.bits_of(op.operands[0]), "u" if op.name == "arith.extui" else "i"
            return apply("to_i64" if bits == 1 else f"wrap_{letter}{bits}", args[0])
        if op.name in _CASTS:
            return args[0]
        name = _NAMES[op.name]
        if name in ("add", "sub") or (name in _SIMPLIFIED and (name == "mul" or args[1].is_constant)):
            return operation(name, *args) if name == "floordiv" else apply(name, *args)
        return operation(name, *args)


def is_seen_through(op: Operation) -> bool:
    if (op.name not in _NAMES and op.name not in (*_CASTS, "arith.cmpi")) or not all(map(_is_usual, op.operand_types)):
        return False
    if op.name == "arith.cmpi":
        return ops.predicate_of(op) in _TESTS and ops.bits_of(op.operands[0]) == 64
    if op.name in _CASTS:
        is_mask = ops.bits_of(op.results[0]) == 1 or (op.name == "arith.extsi" and ops.bits_of(op.operands[0]) == 1)
        return _is_usual(op.results[0].type) and not is_mask
    if not ops.is_integer(op.results[0]):
        return False
    bits = ops.bits_of(op.results[0])
    return bits == 64 or (bits == 1 and _NAMES[op.name] in ("and", "or", "xor", "select"))


def _is_usual(type: Attribute) -> bool:
    """Hand-written code may also have integers of any width, and vectors of indices."""
    element = element_of(type)
    return type is element if isinstance(element, IndexType) else bits_of(element) in (1, 8, 16, 32, 64)


def _operands(value: SSAValue) -> list[SSAValue]:
    owner = value.owner
    if isinstance(owner, Block):
        loop = owner.parent_op()
        return list(loop.operands[:2]) if loop and loop.name == "scf.for" and value is owner.args[0] else []
    return list(owner.operands) if is_seen_through(owner) or owner.name == "vector.broadcast" else []


def stated_range(value: SSAValue) -> Range | None:
    holder = None
    if isinstance(value.owner, Operation):
        holder = value.owner.attributes
    elif isinstance(function := value.owner.parent_op(), func.FuncOp | gpu_kernels.FuncOp) and function.arg_attrs:
        holder = cast(ArrayAttr[DictionaryAttr], function.arg_attrs).data[cast(BlockArgument, value).index].data
    return Range(*facts.to_data(holder[facts.RANGE])) if holder and facts.RANGE in holder else None


def _leaf_range(value: SSAValue, args: list[Expr]) -> Range:
    if len(args) == 2 and (loop := value.owner.parent_op()):  # its counter
        lo, hi = facts.get(loop, facts.COUNTER, FULL[I64][:2])
        lo = max(lo, args[0].range.lo)
        return Range(lo, max(min(hi, args[1].range.hi - 1), lo))
    if args and ops.bits_of(value) == 64:  # a broadcast
        return args[0].range
    return FULL[I64] if ops.bits_of(value) == 64 else Range(0, 2 ** ops.bits_of(value) - 1)
