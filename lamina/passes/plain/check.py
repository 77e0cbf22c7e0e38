"""Makes a plain function report what would otherwise be undefined."""

import math
from collections.abc import Callable, Sequence
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, StringAttr, i1
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from lamina.analysis.affine import nests
from lamina.analysis.affine.forms import Reader
from lamina.analysis.affine.guarantees import doubtful_divisors
from lamina.dialects.symbols import functions_of
from lamina.dialects.upstream import affine
from lamina.dialects.upstream.defining import constant_of
from lamina.dialects.upstream.memref import GlobalOp
from lamina.dialects.verify import InvalidOp
from lamina.dialects.verify.invalid import message_at
from lamina.passes import ops
from lamina.passes.ops import Index, number_or_value
from lamina.passes.plain import flow, reshaping
from lamina.passes.plain.bounds import check_accesses
from lamina.passes.plain.code import Code, mixed, name_of, shape_of
from lamina.passes.plain.extents import Extents
from lamina.passes.plain.recursion import bound_recursion
from lamina.signature import MAX_INDEX

_OVERFLOWING = ("arith.divsi", "arith.floordivsi", "arith.ceildivsi")
_DIVISIONS = (*_OVERFLOWING, "arith.divui", "arith.ceildivui", "arith.remsi", "arith.remui")


class PlainCheckPass(ModulePass):
    """Adds a `cf.assert` for each access, view, allocation, division, step and recursion that could go wrong.

    The affine accesses of a loop nest are checked once before it, by a condition on its symbols.
    """

    name = "plain-check"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = functions_of(op)
        _check_constant_globals(op, functions)
        for function in functions.values():
            extents, reader, written = Extents(function), Reader(), list(function.walk())
            for inner in written:
                if rule := _RULES.get(inner.name):
                    rule(Code(inner), inner, extents)
                elif inner.name.startswith("affine."):
                    _affine_divisions(Code(inner), inner, reader)
            check_accesses(written, extents)
        bound_recursion(functions)


def _check_constant_globals(module: ModuleOp, functions: flow.Functions) -> None:
    constants = {op.sym_name.data for op in module.ops if isinstance(op, GlobalOp) and op.constant}
    for op in module.walk() if constants else ():
        if op.name == "memref.get_global" and (name := flow.symbol_of(op)) in constants:
            for writer in flow.writers(op.results[0], functions):
                raise InvalidOp(writer, f"writes to @{name}, which is constant")


def _division(code: Code, op: Operation, extents: Extents) -> None:
    a, b = op.operands
    if not (divisor := constant_of(b)):
        code.require(code.in_all_lanes(code.compare("ne", b, code.splat(0, b))), "integer division by zero")
    if op.name in _OVERFLOWING and (divisor in (None, -1) or ops.element_of(b) == i1):
        least = -(1 << ops.bits_of(a) - 1)
        tests = [code.compare("ne", value, code.splat(number, value)) for value, number in ((a, least), (b, -1))]
        code.require(code.in_all_lanes(code.make("arith.ori", tests)), f"integer division overflows: {least} by -1")


def _affine_divisions(code: Code, op: Operation, reader: Reader) -> None:
    if isinstance(op, affine.MapOp | affine.AccessOp):
        forms = reader.results(op.map, op.args if isinstance(op, affine.MapOp) else op.operands[op.STORES + 1 :])
    elif isinstance(op, affine.IfOp):
        forms = nests.condition(op, reader)
    else:
        forms = [form for span in nests.spans(op, reader) for form in (*span.lower, *span.upper)]
    divisors = [divisor for form in forms for divisor in doubtful_divisors(form)]
    if isinstance(op, affine.DelinearizeIndexOp):
        divisors += (reader.value(size) for size in op.dynamic_basis)
    for divisor in dict.fromkeys(divisors):
        code.require(code.test("sgt", code.evaluate(divisor), 0), "division by a number that is not positive")


def _step(code: Code, op: Operation, extents: Extents) -> None:
    if (constant_of(step := op.operands[2]) or 0) <= 0:
        predicate = "ne" if "unsignedCmp" in op.properties else "sgt"
        runs = code.compare("ult" if predicate == "ne" else "slt", *op.operands[:2])
        stalls = code.make("arith.andi", [runs, code.negated(code.compare(predicate, step, code.splat(0, step)))])
        code.require(code.negated(stalls), "the step of a loop must be positive")


def _allocation(code: Code, op: Operation, extents: Extents) -> None:
    sizes, cause = mixed(shape_of(op.results[0]), op.operands), "cannot allocate a memref: "
    if math.prod(abs(size) for size in sizes if isinstance(size, int)) > MAX_INDEX:
        raise InvalidOp(op, f"is too large: a memref has at most {MAX_INDEX} elements")
    for size in (size for size in sizes if not extents.is_extent(size)):
        code.require(code.test("ule", size, MAX_INDEX), cause + "an extent is negative, or too large")
    if len(sizes) > 1 and not all(isinstance(size, int) for size in sizes):
        code.require(code.compare("ole", code.real(*sizes), code.real(MAX_INDEX)), cause + "it has too many elements")


def _require_equal(code: Code, first: Sequence[Index], second: Sequence[Index], cause: str) -> None:
    if tests := [code.test("eq", a, b) for a, b in zip(first, second, strict=True) if a != b]:
        code.require(code.chain("arith.andi", tests), cause)


def _cast(code: Code, op: Operation, extents: Extents) -> None:
    stated = {axis: size for axis, size in enumerate(shape_of(op.results[0])) if size != DYNAMIC_INDEX}
    cause = f"{name_of(op.operands[0])} does not have the extents of `{op.results[0].type}`"
    _require_equal(code, [extents.of(op.operands[0], axis) for axis in stated], [*stated.values()], cause)


def _copy(code: Code, op: Operation, extents: Extents) -> None:
    source, target = op.operands
    cause = f"cannot copy {name_of(source)} to {name_of(target)}, whose extents differ"
    _require_equal(code, extents.all_of(source), extents.all_of(target), cause)


def _expansion(code: Code, op: Operation, extents: Extents) -> None:
    sizes, cause = reshaping.expanded_sizes(op), f"the extents of {name_of(op.operands[0])} cannot be expanded to these"
    for size in (size for size in sizes if not extents.is_extent(size)):
        code.require(code.test("ule", size, MAX_INDEX), cause)
    for group, extent in zip(reshaping.groups_of(op), extents.all_of(op.operands[0]), strict=True):
        code.require(code.compare("oeq", code.real(*(sizes[axis] for axis in group)), code.real(extent)), cause)


def _subview(code: Code, op: Operation, extents: Extents) -> None:
    for axis, (offset, size, step) in enumerate(zip(*reshaping.window(op), strict=True)):
        extent = extents.of(op.operands[0], axis)
        ends = offset, code.sum(offset, code.product(steps := code.sum(size, -1), step))
        is_short = isinstance(step, int) and abs(step) * MAX_INDEX < 2**63
        if is_short and isinstance(extent, int) and all(isinstance(end, int) and 0 <= end < extent for end in ends):
            continue
        tests = [code.test("ult", end, extent) for end in ends] + [code.test("ule", size, MAX_INDEX)]
        if not is_short:  # so that the far end may have wrapped
            tests.append(code.compare("ole", code.make("math.absf", [code.real(steps, step)]), code.real(MAX_INDEX)))
        holds = code.make("arith.ori", [code.test("eq", size, 0), code.chain("arith.andi", tests)])
        code.require(holds, f"the view is out of bounds on axis {axis} of {name_of(op.operands[0])}")


def _dim(code: Code, op: Operation, extents: Extents) -> None:
    axis, rank = number_or_value(op.operands[1]), len(shape_of(op.operands[0]))
    if not (isinstance(axis, int) and 0 <= axis < rank):
        code.require(code.test("ult", axis, rank), f"{name_of(op.operands[0])} has no such axis")


def _assertion(code: Code, op: Operation, extents: Extents) -> None:
    """The user's own gains its place."""
    op.properties["msg"] = StringAttr(message_at(op, cast(StringAttr, op.properties["msg"]).data))


_RULES: dict[str, Callable[[Code, Operation, Extents], None]] = {
    **dict.fromkeys(_DIVISIONS, _division),
    **dict.fromkeys(("memref.alloc", "memref.alloca"), _allocation),
    "cf.assert": _assertion,
    "memref.cast": _cast,
    "memref.copy": _copy,
    "memref.dim": _dim,
    "memref.expand_shape": _expansion,
    "memref.subview": _subview,
    "scf.for": _step,
}
