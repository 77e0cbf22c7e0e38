"""Rules for `arith` and `math`, and for casts and calls. A rule for floats holds for NaN and both zeros."""

import math
from collections.abc import Callable
from typing import Any, cast

from xdsl.dialects.builtin import i1
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import Commutative

from lamina.dialects.traits import has_trait
from lamina.dialects.upstream import OPS
from lamina.dialects.upstream.defining import bits_of, constant_of, element_of
from lamina.dialects.upstream.elementwise import ComparisonOp
from lamina.integers import wrapped
from lamina.passes import ops
from lamina.passes.cleanup.editor import Editor, Outcome, lanes_of_constant, rule
from lamina.passes.cleanup.evaluation import EVALUATED, compare_floats, evaluate
from lamina.passes.ops import made_by


def _named(names: str) -> list[str]:
    return [f"arith.{name}" for name in names.split()]


def _least(bits: int) -> int:
    return -(1 << bits >> 1)


def _greatest(bits: int) -> int:
    return ~_least(bits)


# For each op and width, the right operand that leaves the left one as it is, and the one that decides the result.
_Table = dict[str, Callable[[int], int]]
_NEUTRAL: _Table = {
    **dict.fromkeys(_named("addi subi ori xori shli shrsi shrui maxui"), lambda _: 0),
    **dict.fromkeys(_named("muli divsi divui floordivsi ceildivsi ceildivui"), lambda bits: wrapped(1, bits)),
    **dict.fromkeys(_named("andi minui"), lambda _: -1),
    "arith.minsi": _greatest,
    "arith.maxsi": _least,
}
_ABSORBING: _Table = {
    **dict.fromkeys(_named("muli andi minui"), lambda _: 0),
    **dict.fromkeys(_named("ori maxui"), lambda _: -1),
    "arith.minsi": _least,
    "arith.maxsi": _greatest,
}
_NEUTRAL_FLOATS = {
    "arith.addf": "-0.0",
    "arith.subf": "0.0",
    "arith.mulf": "1.0",
    "arith.divf": "1.0",
    "arith.minimumf": "inf",
    "arith.maximumf": "-inf",
    "arith.minnumf": "nan",
    "arith.maxnumf": "nan",
}
_MIRRORED = str.maketrans("lg", "gl")
_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt", "rd": "no", "no": "rd"}
_EXTENSIONS = _named("extsi extui")


@rule(*EVALUATED)
def fold_constants(op: Operation, edit: Editor) -> Outcome:
    columns: list[Any] = []
    for operand in op.operands:
        if (column := lanes_of_constant(operand)) is None:
            return None
        columns.append(column)
    count = max(map(len, columns))
    lanes: list[Any] = [evaluate(op, [column[k % len(column)] for column in columns]) for k in range(count)]
    if None in lanes:
        return None
    return [edit.constant(*(lane[k] for lane in lanes), type=type) for k, type in enumerate(op.result_types)]


@rule(*(name for name, kind in OPS.items() if name.startswith("arith.") and has_trait(kind, Commutative)), "arith.cmpi")
def move_constant_right(op: Operation, edit: Editor) -> Outcome:
    a, b = op.operands
    if not made_by(a, "arith.constant") or made_by(b, "arith.constant"):
        return None
    op.operands = [b, a]
    if isinstance(op, ComparisonOp):
        op.properties["predicate"] = op.predicate_named(op.predicate_name.translate(_MIRRORED))
    return True


@rule(*_NEUTRAL, *_named("remsi remui"))
def integer_identity(op: Operation, edit: Editor) -> Outcome:
    """x + 0, x * 1, x * 0, x % 1 and the like."""
    a, b = op.operands
    if (number := constant_of(b)) is None:
        return None
    if op.name not in _NEUTRAL:
        return edit.constant(0) if number == 1 else None
    if number == _NEUTRAL[op.name](bits := bits_of(b.type)):
        return a
    return b if op.name in _ABSORBING and number == _ABSORBING[op.name](bits) else None


@rule(*_named("subi xori andi ori minsi maxsi minui maxui minimumf maximumf minnumf maxnumf"))
def equal_operands(op: Operation, edit: Editor) -> Outcome:
    a, b = op.operands
    return None if a is not b else edit.constant(0) if op.name in ("arith.subi", "arith.xori") else a


@rule(*_named("addi subi xori andi ori"))
def cancel(op: Operation, edit: Editor) -> Outcome:
    """(a - b) + b, (a + b) - b, a - (a - b), (a ^ b) ^ b, (a & b) & b and (a | b) | b, in any order that holds."""
    a, b = op.operands
    if op.name == "arith.subi":
        if (inner := made_by(b, "arith.subi")) and inner.operands[0] is a:
            return inner.operands[1]
        return _other_operand(made_by(a, "arith.addi"), b)
    for whole, part in ((a, b), (b, a)):
        if op.name == "arith.addi":
            if (inner := made_by(whole, "arith.subi")) and inner.operands[1] is part:
                return inner.operands[0]
        elif rest := _other_operand(made_by(whole, op.name), part):
            return rest if op.name == "arith.xori" else whole
    return None


def _other_operand(op: Operation | None, operand: SSAValue) -> SSAValue | None:
    if op is None:
        return None
    a, b = op.operands
    return a if b is operand else b if a is operand else None


def _as_sum(op: Operation | None) -> tuple[int, SSAValue, int] | None:
    """The sign, x and c of ±x + c."""
    if op is None:
        return None
    (a, b), sign = op.operands, 1 if op.name == "arith.addi" else -1
    if (number := constant_of(b)) is not None:
        return 1, a, sign * number
    return None if (number := constant_of(a)) is None else (sign, b, number)


@rule("arith.addi", "arith.subi")
def merge_offsets(op: Operation, edit: Editor) -> Outcome:
    """±(±x + c) + d is one op. It may wrap where the two did not, so it has no overflow flags."""
    if not (outer := _as_sum(op)) or not (inner := _as_sum(made_by(outer[1], "arith.addi", "arith.subi"))):
        return None
    offset = edit.constant(outer[0] * inner[2] + outer[2])
    return (
        edit.new("arith.addi", inner[1], offset) if outer[0] == inner[0] else edit.new("arith.subi", offset, inner[1])
    )


@rule(*_named("muli andi ori xori"))
def merge_constants(op: Operation, edit: Editor) -> Outcome:
    """(x * c) * d is x * (c * d)."""
    a, b = op.operands
    if (inner := made_by(a, op.name)) is None or None in (numbers := [constant_of(inner.operands[1]), constant_of(b)]):
        return None
    return (merged := evaluate(op, numbers)) and edit.new(op.name, inner.operands[0], edit.constant(*merged))


@rule("arith.addi")
def add_negated(op: Operation, edit: Editor) -> Outcome:
    """a + b * -1 is a - b."""
    first, second = op.operands
    for a, product in ((first, second), (second, first)):
        if (inner := made_by(product, "arith.muli")) and constant_of(inner.operands[1]) == -1:
            return edit.new("arith.subi", a, inner.operands[0])
    return None


@rule("arith.mulsi_extended", "arith.mului_extended", "arith.addui_extended")
def low_half_only(op: Operation, edit: Editor) -> Outcome:
    low, high = op.results
    return None if high.first_use else [edit.new(f"{op.name[: len('arith.add')]}i", *op.operands), low]


@rule(*_NEUTRAL_FLOATS)
def float_identity(op: Operation, edit: Editor) -> Outcome:
    """x + -0.0, x * 1.0 and the like. x * 0.0 is zero only under `nnan` and `nsz`."""
    a, b = op.operands
    if (number := constant_of(b)) is None:
        return None
    if repr(number) == _NEUTRAL_FLOATS[op.name]:
        return a
    flags = cast(Any, op.properties["fastmath"]).data
    is_loose = FastMathFlag.NO_NANS in flags and FastMathFlag.NO_SIGNED_ZEROS in flags
    return b if op.name == "arith.mulf" and number == 0 and is_loose else None


@rule(*_named("negf mulf divf"))
def cancel_negations(op: Operation, edit: Editor) -> Outcome:
    """-(-a), -a * -b and -a / -b."""
    if not made_by(op.operands[0], "arith.negf") or not made_by(op.operands[-1], "arith.negf"):
        return None
    bare = [ops.owner(operand).operands[0] for operand in op.operands]
    return bare if op.name == "arith.negf" else edit.new(op.name, *bare, **op.properties)


@rule("arith.cmpi")
def compare_integers(op: ComparisonOp, edit: Editor) -> Outcome:
    """x with itself, a widened `i1` with zero, and the equality of two values that were widened alike."""
    predicate = op.predicate_name
    if op.lhs is op.rhs:
        return edit.constant(predicate[-2:] in ("eq", "le", "ge"))
    if predicate not in ("eq", "ne") or not (first := made_by(op.lhs, *_EXTENSIONS)):
        return None
    a = first.operands[0]
    if predicate == "ne" and element_of(a.type) == i1 and constant_of(op.rhs) == 0:
        return a
    if (second := made_by(op.rhs, first.name)) and (b := second.operands[0]).type == a.type:
        return edit.new(op.name, a, b, **op.properties)
    return None


@rule("arith.cmpf")
def compare_with_nan(op: ComparisonOp, edit: Editor) -> Outcome:
    if op.predicate_name in ("true", "false") or any(math.isnan(constant_of(each) or 0) for each in op.operands):
        return edit.constant(compare_floats(op.predicate_name, math.nan, math.nan))
    return None


def negated_condition(value: SSAValue) -> SSAValue | None:
    """The c of `not c`."""
    op = made_by(value, "arith.xori")
    return op.operands[0] if op and constant_of(op.operands[1]) == -1 else None


@rule("arith.xori")
def invert_comparison(op: Operation, edit: Editor) -> Outcome:
    if not (test := negated_condition(op.results[0])) or not (inner := made_by(test, "arith.cmpi", "arith.cmpf")):
        return None
    assert isinstance(inner, ComparisonOp)
    order, relation = inner.predicate_name[:-2], inner.predicate_name[-2:]
    if relation not in _OPPOSITES:
        return None
    order = order if inner.name == "arith.cmpi" else "u" if order == "o" else "o"
    properties = inner.properties | {"predicate": inner.predicate_named(order + _OPPOSITES[relation])}
    return edit.new(inner.name, *inner.operands, **properties)


@rule("arith.select")
def known_selection(op: Operation, edit: Editor) -> Outcome:
    condition, a, b = op.operands
    if (number := constant_of(condition)) is not None:
        return a if number else b
    if a is b or made_by(b, "ub.poison"):
        return a
    if made_by(a, "ub.poison"):
        return b
    if (test := made_by(condition, "arith.cmpi")) and _other_operand(test, a) is b:
        return {"eq": b, "ne": a}.get(ops.predicate_of(test))
    if a.type == condition.type and None not in (numbers := (constant_of(a), constant_of(b))):
        return condition if numbers[0] else edit.new("arith.xori", condition, b)
    return None


@rule("arith.select")
def simplify_selection(op: Operation, edit: Editor) -> Outcome:
    """select(not c, a, b), and a selection between selections on the same condition."""
    condition, *arms = op.operands
    if plain := negated_condition(condition):
        op.operands = [plain, *reversed(arms)]
        return True
    for position, arm in enumerate(arms, 1):
        if (inner := made_by(arm, "arith.select")) and inner.operands[0] is condition:
            op.operands[position] = inner.operands[position]
            return True
    return None


@rule(*_named("extsi extui trunci index_cast index_castui extf truncf bitcast"))
def merge_casts(op: Operation, edit: Editor) -> Outcome:
    """Two casts are one, or none, where the first loses nothing that the second keeps."""
    middle, target = op.operands[0], op.results[0].type
    if middle.type == target:
        return middle
    if not isinstance(inner := middle.owner, Operation) or not inner.name.startswith("arith.") or not inner.operands:
        return None
    source = inner.operands[0]
    first, second = inner.name.removeprefix("arith."), op.name.removeprefix("arith.")
    if not (name := _merged_cast(first, second, source.type, middle.type, target)):
        return None
    return source if source.type == target else edit.new(f"arith.{name}", source)


def _merged_cast(first: str, second: str, source: Attribute, middle: Attribute, target: Attribute) -> str | None:
    match first, second:
        case ("extsi", "extsi") | ("extui", "extui" | "extsi") | ("trunci", "trunci") | ("bitcast", "bitcast"):
            return first
        case ("extsi", "index_cast") | ("extui", "index_castui") | ("extf", "extf"):
            return second
        case "extsi" | "extui", "trunci":
            return first if bits_of(source) < bits_of(target) else second
        case ("index_cast", "index_cast") | ("index_castui", "index_castui") | ("extf", "truncf"):
            return second if source == target and bits_of(middle) >= bits_of(source) else None
        case _:
            return None


@rule("builtin.unrealized_conversion_cast")
def undo_conversion(op: Operation, edit: Editor) -> Outcome:
    if op.operand_types == op.result_types:
        return tuple(op.operands)
    inner = made_by(op.operands[0], op.name) if op.operands else None
    if inner and list(inner.results) == list(op.operands) and inner.operand_types == op.result_types:
        return tuple(inner.operands)
    return None


@rule("func.call_indirect")
def call_directly(op: Operation, edit: Editor) -> Outcome:
    if not (callee := made_by(op.operands[0], "func.constant")):
        return None
    call = ops.create("func.call", op.operands[1:], *op.result_types, callee=callee.properties["value"])
    return edit.place(call).results
