"""Writes `arith` and `math` ops. An integer that may wrap is computed as unsigned, where C defines that."""

from collections.abc import Callable
from typing import Any

from xdsl.dialects.builtin import f16
from xdsl.ir import Operation, SSAValue

from lamina.backends.opencl.terms import (
    BOOL,
    INT,
    UINT,
    Term,
    Type,
    assembled,
    binary,
    call,
    choice,
    convert,
    implicit,
    infix,
    literal,
    prefix,
    scalar_of,
    swizzle,
)
from lamina.backends.opencl.usage import signedness
from lamina.backends.opencl.writer import Refusal, Rule, Writer
from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops

_OPERATORS = {
    "addi": "+",
    "subi": "-",
    "muli": "*",
    "divsi": "/",
    "divui": "/",
    "remsi": "%",
    "remui": "%",
    "andi": "&",
    "ori": "|",
    "xori": "^",
    "addf": "+",
    "subf": "-",
    "mulf": "*",
    "divf": "/",
}
_LOGIC = {"&": "&&", "|": "||", "^": "!="}
_TESTS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPPOSITES = {"ueq": "one", "ult": "oge", "ule": "ogt", "ugt": "ole", "uge": "olt"}
_TEST_FUNCTIONS = {"one": "islessgreater", "ord": "isordered", "uno": "isunordered"}
_FUNCTIONS = {
    **{f"arith.{name}{kind}": name for name in ("min", "max") for kind in ("si", "ui")},
    "clamp.si": "clamp",
    "clamp.ui": "clamp",
    "mul_hi": "mul_hi",
    "math.ctpop": "popcount",
    "math.ctlz": "clz",
    "arith.minnumf": "fmin",
    "arith.maxnumf": "fmax",
    "arith.remf": "fmod",
    "math.absf": "fabs",
    "math.roundeven": "rint",
    "math.powf": "pow",
    **{
        f"math.{name}": name for name in ("sqrt", "floor", "ceil", "round", "trunc", "fma", "copysign", "cbrt", "atan2")
    },
    **{f"math.{name}": name for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "erfc")},
    **{f"math.{a}{name}{h}": f"{a}{name}{h}" for name in ("sin", "cos", "tan") for a in ("", "a") for h in ("", "h")},
}


def common_type(w: Writer, op: Operation, *operands: SSAValue) -> Type:
    """That in which an op takes its operands: theirs, where any would do."""
    terms = [w.terms[value] for value in operands]
    type = next((term for term in terms if scalar_of(term) is term and term.number is None), terms[0]).type
    wish = None if ops.bits_of(operands[0]) == 1 else signedness(w.usage.idioms[op].name, op)
    return type if wish is None else type.signed(wish)


def _constant(w: Writer, op: Operation) -> Term:
    result = op.results[0]
    type, is_mask = w.type_of(result.type), ops.bits_of(result) == 1
    if (number := constant_of(result)) is not None:
        return literal(-bool(number) if is_mask else number, type)
    held: Any = op.properties["value"]
    element = w.variable_type(result).times(1)
    return assembled([(literal(-bool(number) if is_mask else number, element), 0) for number in held.get_values()])


def _operator(operator: str) -> Rule:
    def rule(w: Writer, op: Operation, a: SSAValue, b: SSAValue) -> Term:
        type, number = common_type(w, op, a, b), constant_of(b)
        if ops.bits_of(a) == 1 and operator not in _LOGIC:
            raise Refusal(f"`{op.name}` of `i1` cannot run on an OpenCL device")
        if operator == "^" and number and (number == -1 or ops.bits_of(a) == 1) and (type.lanes > 1 or type == BOOL):
            return prefix("!" if type == BOOL else "~", w.term(a))
        if type == BOOL:
            return infix(_LOGIC[operator], w.term(a), w.term(b), BOOL)
        if op.name == "arith.addi" and number is not None and -(1 << type.bits - 2) < number < 0:
            return binary("-", w.term(a), literal(-number, type), type)
        if op.name == "arith.divf" and type.bits == 32 and not w.device.rounds_division:
            return _by_lane(w, "divide", a, b)
        return binary(operator, w.term(a), w.term(b), type)

    return rule


def _by_lane(w: Writer, helper: str, *operands: SSAValue) -> Term:
    terms = [w.named(value) for value in operands]
    lanes, scalar = range(terms[0].type.lanes), terms[0].type.times(1)
    name = w.program.helpers.name(helper, scalar)
    return assembled([(call(name, [swizzle(term, [lane]) for term in terms], scalar), 0) for lane in lanes])


def _shifted(operator: str, value: Term, count: Term) -> Term:
    type = value.type
    if count.number is not None or type.lanes == 1:
        count = literal(count.number, INT) if count.number is not None else implicit(count, count.type)
    else:
        count = convert(count, type)
    if type.lanes == 1 and type.bits < 32:
        return convert(infix(operator, convert(value, UINT if operator == "<<" else INT), count, INT), type)
    return infix(operator, value, count, type)


def _shift(operator: str) -> Rule:
    def rule(w: Writer, op: Operation, value: SSAValue, count: SSAValue) -> Term:
        return _shifted(operator, w.term(value, w.terms[value].type.signed(op.name == "arith.shrsi")), w.term(count))

    return rule


def _floor_divide(w: Writer, op: Operation, a: SSAValue, b: SSAValue) -> Term:
    type, divisor = w.type_of(a.type), constant_of(b)
    if divisor is not None and divisor > 0 and divisor.bit_count() == 1:
        return _shifted(">>", w.term(a, type), literal(divisor.bit_length() - 1, INT))
    arguments = [implicit(w.term(value), type) for value in (a, b)]
    return call(w.program.helpers.name("floor_div", type), arguments, type)


def _function(name: str) -> Rule:
    def rule(w: Writer, op: Operation, *operands: SSAValue) -> Term:
        type = w.type_of(op.results[0].type).signed(False) if name == "mul_hi" else common_type(w, op, *operands)
        if name == "sqrt" and type.bits == 32 and not w.device.rounds_division:
            return _by_lane(w, name, *operands)
        # `min(vector, scalar)` is legal, but Oclgrind gets it wrong.
        return call(name, [w.term(value, type) for value in operands], type)

    return rule


def _helper(name: str) -> Rule:
    def rule(w: Writer, op: Operation, *operands: SSAValue) -> Term:
        type = w.type_of(op.results[0].type)
        return call(w.program.helpers.name(name, type), map(w.term, operands), type)

    return rule


def _extended_product(w: Writer, op: Operation, a: SSAValue, b: SSAValue) -> Term:
    low, type = op.results[0], w.type_of(a.type).signed(False)
    if low in w.usage.users:
        w.terms[low] = w.declare(w.name_for(low), binary("*", w.named(a), w.named(b), type))
    has_instruction = w.device.has_long_vectors and not w.device.is_gpu and type.bits == 16 and type.lanes >= 16
    name = w.program.helpers.name("mul_hi", type) if has_instruction else "mul_hi"
    return call(name, [w.term(a, type), w.term(b, type)], type)


def _negate(w: Writer, op: Operation, value: SSAValue) -> Term:
    return prefix("-", w.term(value))


def _absolute(w: Writer, op: Operation, value: SSAValue) -> Term:
    type = w.type_of(value.type)
    if type.lanes > 1 and not w.device.is_gpu:  # whose driver's `abs` may go lane by lane
        negated = convert(prefix("-", convert(w.named(value), type.signed(False))), type)
        return call("max", [w.term(value, type), negated], type)
    return call("abs", [w.term(value, type)], type.signed(False))


def _trailing_zeros(w: Writer, op: Operation, value: SSAValue) -> Term:
    type = w.type_of(value.type).signed(False)
    below = binary("-", w.named(value), literal(1, type), type)
    return call("popcount", [binary("&", binary("^", w.named(value), literal(-1, type), type), below, type)], type)


def _compare(w: Writer, op: Operation, a: SSAValue, b: SSAValue) -> Term:
    type, predicate = common_type(w, op, a, b), ops.predicate_of(op)
    if predicate in ("true", "false"):
        return literal(-(predicate == "true"), type.mask)
    if ops.bits_of(a) == 1 and predicate not in ("eq", "ne"):
        raise Refusal(f"`{predicate}` of `i1` cannot run on an OpenCL device")
    opposite = _OPPOSITES.get(predicate) if type.kind == "float" else None
    if function := _TEST_FUNCTIONS.get(opposite or predicate):
        test = call(function, [w.term(a), w.term(b)], type.mask)
    else:
        test = binary(_TESTS[(opposite or predicate)[-2:]], w.term(a), w.term(b), type)
    return prefix("!", test) if opposite else test


def _select(w: Writer, op: Operation, condition: SSAValue, a: SSAValue, b: SSAValue) -> Term:
    if a in w.buffers:
        raise Refusal("a choice between buffers cannot run on an OpenCL device")
    return choice(w.term(condition), w.term(a), w.term(b), common_type(w, op, a, b))


def _cast(from_signed: bool | None, to_signed: bool | None = None) -> Rule:
    """None stands for either signedness."""

    def rule(w: Writer, op: Operation, value: SSAValue) -> Term:
        term, type = w.term(value), w.type_of(op.results[0].type)
        if ops.bits_of(op.results[0]) == 1:
            term = convert(term, type._replace(kind="signed", bits=32)) if term.type.kind == "float" else term
            return binary("!=", binary("&", term, literal(1, term.type), term.type), literal(0, term.type), term.type)
        if ops.bits_of(value) == 1:
            if type.lanes == 1 and from_signed:
                term = prefix("-", convert(term, INT))
            elif type.lanes > 1 and not from_signed:  # Oclgrind gets `-mask` wrong
                term = convert(term, type if type.is_integer else term.type)
                term = binary("&", term, literal(1, term.type), term.type)
        elif from_signed is not None and (type.kind == "float" or type.bits > term.type.bits):
            term = convert(term, term.type.signed(from_signed))
        elif type.bits == term.type.bits and term.type.is_integer:
            return term
        return convert(term, type.signed(to_signed) if to_signed is not None else w.variable_type(op.results[0]))

    return rule


def _bitcast(w: Writer, op: Operation, value: SSAValue) -> Term:
    result = op.results[0]
    if f16 in (ops.element_of(value), ops.element_of(result)) or 1 in (ops.bits_of(value), ops.bits_of(result)):
        raise Refusal("a bit cast of `f16` or `i1` cannot run on an OpenCL device")
    return call(f"as_{w.variable_type(result)}", [w.term(value)], w.variable_type(result))


def _saturate(is_signed: bool, suffix: str = "") -> Rule:
    def rule(w: Writer, op: Operation, value: SSAValue) -> Term:
        type = w.type_of(op.results[0].type).signed(is_signed)
        return call(f"convert_{type}_sat{suffix}", [w.term(value, w.type_of(value.type))], type)

    return rule


def _truncate_float(w: Writer, op: Operation, value: SSAValue) -> Term:
    result = op.results[0]
    return w.term(value) if ops.element_of(result) == f16 else w.term(value, w.type_of(result.type))


def _rounding_halves(rule: Callable[..., Term]) -> Rule:
    """An `f16` is computed as a wider float, and rounded by its store, or else at once."""

    def rounding(w: Writer, op: Operation, *operands: SSAValue) -> Term:
        term, result = rule(w, op, *operands), op.results[0]
        if ops.element_of(result) != f16:
            return term
        if all(user.name in ("memref.store", "vector.store") for user in w.usage.users[result]):
            return term
        return call(w.program.helpers.name("round_to_half", term.type), [term], w.type_of(result.type))

    return rounding


_COMPUTING: dict[str, Any] = {
    **{f"arith.{name}": _operator(operator) for name, operator in _OPERATORS.items()},
    **{name: _function(function) for name, function in _FUNCTIONS.items()},
    **{f"arith.{name}f": _helper(name) for name in ("minimum", "maximum")},
    "arith.sitofp": _cast(True),
    "arith.uitofp": _cast(False),
    "arith.truncf": _truncate_float,
}
RULES: dict[str, Rule] = {
    **{name: _rounding_halves(rule) for name, rule in _COMPUTING.items()},
    "arith.shli": _shift("<<"),
    "arith.shrsi": _shift(">>"),
    "arith.shrui": _shift(">>"),
    "arith.extsi": _cast(True),
    "arith.index_cast": _cast(True),
    "arith.trunci": _cast(None),
    "arith.extui": _cast(False),
    "arith.index_castui": _cast(False),
    "arith.extf": _cast(None),
    "arith.fptosi": _cast(None, True),
    "arith.fptoui": _cast(None, False),
    "saturate.si": _saturate(True),
    "saturate.ui": _saturate(False),
    "saturate.rounding": _saturate(False, "_rte"),
    "arith.cmpi": _compare,
    "arith.cmpf": _compare,
    "arith.bitcast": _bitcast,
    "vector.bitcast": _bitcast,
    "arith.constant": _constant,
    "arith.floordivsi": _floor_divide,
    "arith.mului_extended": _extended_product,
    "arith.negf": _negate,
    "arith.select": _select,
    "math.absi": _absolute,
    "math.cttz": _trailing_zeros,
}
