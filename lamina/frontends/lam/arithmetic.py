"""The language's operators and functions, with their type rules, as operations from the table."""

from collections.abc import Sequence
from functools import reduce

from lamina.frontends.lam.emitter import Emitter
from lamina.frontends.lam.limits import MAX_EXPONENT
from lamina.frontends.lam.spans import Span
from lamina.frontends.lam.values import Constant, Scalar
from lamina.scalars import BOOL, F32, F64, I64, MATH_FUNCTIONS, OPERATIONS, VALUES, Element

_ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "div", "//": "floordiv", "%": "mod"}
_BITWISE = {"&": "and", "|": "or", "^": "xor", "<<": "shl", ">>": "shr"}
_OPERATORS = _ARITHMETIC | _BITWISE | {"<": "lt", "<=": "le", "==": "eq", "!=": "ne"}
SYMBOLS = {name: symbol for symbol, name in _OPERATORS.items()}
_MIRRORED = {">": "<", ">=": "<="}
_ROUNDINGS = ("floor", "ceil", "round")
_MAX_FLOAT_PRODUCT = 4  # More factors than this could stray past the 4 ulp that `**` is allowed.

FUNCTIONS: dict[str, int | None] = {
    **dict.fromkeys(("abs", "sqrt", "popcount", "isnan", *_ROUNDINGS), 1),
    **{name: OPERATIONS[name].arity for name in MATH_FUNCTIONS if name != "pow"},
    **{name: 1 for name in OPERATIONS if name.startswith("wrap_")},
    "clamp": 3,
    "min": None,
    "max": None,
}
"""How many arguments each function takes. None is two or more."""


def _widest(types: Sequence[Element]) -> Element:
    return max(types, key=VALUES.index)


def _promote(emit: Emitter, operands: Sequence[Scalar], type: Element) -> list[Scalar]:
    """The operands in one type. Literals alone stay literals, so that they fold in `f64`."""
    constants = [operand for operand in operands if isinstance(operand, Constant) and operand.literal]
    if type is F32 and len(constants) == len(operands):
        return [Constant.of(float(constant.number)) for constant in constants]
    return [emit.convert(operand, type) for operand in operands]


def promoted(
    emit: Emitter, operands: Sequence[Scalar], takes: Sequence[Element], name: str, span: Span
) -> list[Scalar]:
    """The operands in the narrowest type that the operation takes and that is as wide as each of them."""
    widest = _widest([operand.type for operand in operands])
    for type in takes:
        if _widest([type, widest]) is type:
            return _promote(emit, operands, type)
    found = "integers, found a float" if takes[-1] is I64 else f"`{takes[-1].name}`, found `{widest.name}`"
    raise span.error(f"`{name}` takes {found}", f"convert it first, as in `{takes[-1].name}(v)`")


def apply(emit: Emitter, name: str, operands: Sequence[Scalar], span: Span, spelling: str = "") -> Scalar:
    return emit.operation(name, *promoted(emit, operands, OPERATIONS[name].takes, spelling or name, span))


def truth(emit: Emitter, value: Scalar) -> Scalar:
    return emit.convert(value, BOOL)


def as_number(emit: Emitter, value: Scalar) -> Scalar:
    return emit.convert(value, I64) if value.type is BOOL else value


def as_integer(emit: Emitter, value: Scalar, role: str, span: Span) -> Scalar:
    if value.type.is_float:
        raise span.error(f"{role} must be an integer, found a float", "divide with `//`, or convert with `i64(v)`")
    return as_number(emit, value)


def select(emit: Emitter, condition: Scalar, then: Scalar, otherwise: Scalar) -> Scalar:
    condition, type = truth(emit, condition), _widest([then.type, otherwise.type])
    if isinstance(condition, Constant) and condition.literal:
        return _promote(emit, [then, otherwise], type)[not condition.number]
    return emit.operation("select", condition, emit.convert(then, type), emit.convert(otherwise, type))


def unary(emit: Emitter, operator: str, operand: Scalar, span: Span) -> Scalar:
    if operator == "not":
        return emit.operation("not", truth(emit, operand))
    if operator == "+":
        return as_number(emit, operand)
    if operator == "~" and operand.type is BOOL:
        raise span.error("`~` of a `bool` is ambiguous", "write `not`")
    return apply(emit, "neg" if operator == "-" else "not", [operand], span, operator)


def binary(emit: Emitter, operator: str, left: Scalar, right: Scalar, span: Span) -> Scalar:
    if operator == "and":
        return select(emit, left, truth(emit, right), Constant.of(False))
    if operator == "or":
        return select(emit, left, Constant.of(True), truth(emit, right))
    if operator == "**":
        return _power(emit, left, right, span)
    if operator in _MIRRORED:
        operator, left, right = _MIRRORED[operator], right, left
    return apply(emit, _OPERATORS[operator], [left, right], span, operator)


def _power(emit: Emitter, base: Scalar, exponent: Scalar, span: Span) -> Scalar:
    count = exponent.number if isinstance(exponent, Constant) and exponent.literal else None
    if not isinstance(count, int) or count < 0:
        return apply(emit, "pow", [base, exponent], span)
    if base.type.is_float and (count > _MAX_FLOAT_PRODUCT or isinstance(base, Constant)):
        return apply(emit, "pow", [base, exponent], span)
    if count > MAX_EXPONENT:
        raise span.error(
            f"an integer's exponent is at most {MAX_EXPONENT}, found {count}",
            "integers have 64 bits; for a float, write the base as one, as in `2.0`",
        )
    if count == 0:
        return emit.convert(Constant.of(1), _widest([base.type, I64]))
    result = base = as_number(emit, base)
    for bit in f"{count:b}"[1:]:
        result = apply(emit, "mul", [result, result], span)
        result = apply(emit, "mul", [result, base], span) if bit == "1" else result
    return result


def call(emit: Emitter, name: str, operands: Sequence[Scalar], span: Span) -> Scalar:
    """One of `FUNCTIONS`."""
    if name in _ROUNDINGS and not operands[0].type.is_float:
        return as_number(emit, operands[0])
    if name == "isnan":
        return apply(emit, "ne", [operands[0], operands[0]], span)
    if name not in ("clamp", "min", "max"):
        return apply(emit, name, operands, span)
    first, *rest = _promote(emit, operands, _widest([I64, *(operand.type for operand in operands)]))
    if name == "clamp":
        return emit.operation("min", emit.operation("max", first, rest[0]), rest[1])
    return reduce(lambda a, b: emit.operation(name, a, b), rest, first)


def check_storable(value: Scalar, element: Element, label: str, span: Span) -> None:
    if value.type.is_float and element.is_integer:
        name = element.name
        raise span.error(
            f"`{label}` holds `{name}`, but this value is a float",
            f"convert it with `{name}(round(v))`, or `{name}(v)` to truncate; or declare `{label}` as `f32`",
        )


def working_type(element: Element, first: Scalar) -> Element:
    """The type that a stage has until its final value is converted to `element`."""
    return F64 if element is Element.f16 and first.type is F64 else element.reads_as
