"""The functions that `tensor.map` applies, each written once in the operations of `lamina.scalars`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from lamina.scalars import BOOL, Element

Apply = Callable[..., Any]
"""`apply(name, *operands)` on arrays or on expressions. A Python number takes the type of the other operands."""

_FLOATS = tuple(element for element in Element if element.is_float)
_INTEGERS = tuple(element for element in Element if element.is_integer)
_NUMBERS = (*_INTEGERS, *_FLOATS)
_EXP_BOUND = 86
_BITS = (BOOL, *_INTEGERS)


class Function(NamedTuple):
    """Its operands all have one element type from `takes`, but for the condition of `select`."""

    arity: int
    takes: tuple[Element, ...]
    compute: Callable[..., Any]
    is_test: bool = False
    for_integers: Callable[..., Any] | None = None

    def __call__(self, apply: Apply, element: Element, *operands: Any) -> Any:
        """An integer result wraps round, as in NumPy."""
        value = ((element.is_integer and self.for_integers) or self.compute)(apply, *operands)
        return value if self.is_test or element is element.reads_as else stored(apply, value, element)


def stored(apply: Apply, value: Any, element: Element) -> Any:
    return apply(f"{'wrap' if element.is_integer else 'to'}_{element.name}", value)


def converted(apply: Apply, value: Any, source: Element, goal: Element) -> Any:
    """Integers wrap round. A float is truncated toward zero, and saturates."""
    return stored(apply, value, goal) if source.is_integer else apply(f"to_{goal.name}", value)


def in_bf16(f: Apply, value: Any) -> Any:
    return f("bf16_value", f("bf16_bits", value))


def nearest_quotient(f: Apply, dividend: Any, divisor: Any) -> Any:
    """Of integers, with halves going up."""
    return f("floordiv", f("add", dividend, f("floordiv", divisor, 2)), divisor)


def _primitive(name: str, arity: int, takes: tuple[Element, ...], is_test: bool = False) -> Function:
    def compute(apply: Apply, *operands: Any) -> Any:
        return apply(name, *operands)

    return Function(arity, takes, compute, is_test)


def _truncated_quotient(f: Apply, a: Any, b: Any) -> Any:
    return f("floordiv", f("sub", a, _truncated_remainder(f, a, b)), b)


def _truncated_remainder(f: Apply, a: Any, b: Any) -> Any:
    rest = f("mod", f("abs", a), f("abs", b))
    return f("select", f("lt", a, 0), f("neg", rest), rest)


def _sign(f: Apply, x: Any) -> Any:
    return f("select", f("lt", x, 0), f("max", -1, f("min", -1, x)), f("select", f("lt", 0, x), 1, x))


def _relu(f: Apply, x: Any) -> Any:
    """With its operands in this order, `max` keeps a NaN."""
    return f("max", 0, x)


def _clip(f: Apply, x: Any, lo: Any, hi: Any) -> Any:
    return f("min", hi, f("max", lo, x))


def _leaky_relu(f: Apply, x: Any, slope: Any) -> Any:
    return f("select", f("lt", x, 0), f("mul", x, slope), x)


def _elu(f: Apply, x: Any, alpha: Any) -> Any:
    return f("select", f("lt", x, 0), f("mul", alpha, f("sub", f("exp", _clip(f, x, -_EXP_BOUND, 0)), 1)), x)


def _one_plus_exp(f: Apply, x: Any) -> Any:
    """Of `-x`. Past the bounds that spare `exp` its slow path, the result is 1, or its reciprocal below 1e-36."""
    return f("add", 1, f("exp", _clip(f, f("neg", x), -_EXP_BOUND, _EXP_BOUND)))


def _sigmoid(f: Apply, x: Any) -> Any:
    return f("div", 1, _one_plus_exp(f, x))


def _gated(f: Apply, x: Any, gate: Any) -> Any:
    return f("div", f("max", -_EXP_BOUND, x), _one_plus_exp(f, gate))


def _silu(f: Apply, x: Any) -> Any:
    return _gated(f, x, x)


def _softplus(f: Apply, x: Any) -> Any:
    return f("add", _relu(f, x), f("log", f("add", 1, f("exp", f("neg", f("abs", x))))))


def _gelu(f: Apply, x: Any) -> Any:
    return f("mul", f("mul", x, 0.5), f("add", 1, f("erf", f("mul", x, math.sqrt(0.5)))))


def _gelu_tanh(f: Apply, x: Any) -> Any:
    cubic = f("mul", x, f("add", 1, f("mul", f("mul", x, x), 0.044715)))
    return _gated(f, x, f("mul", cubic, math.sqrt(8 / math.pi)))


FUNCTIONS: dict[str, Function] = {
    **{name: _primitive(name, 2, _NUMBERS) for name in ("add", "sub", "mul", "min", "max", "mod", "floordiv")},
    **{name: _primitive(name, 1, _NUMBERS) for name in ("neg", "abs")},
    **{name: _primitive(name, 1, _FLOATS) for name in ("floor", "ceil", "round", "sqrt", "erf")},
    **{name: _primitive(name, 1, _FLOATS) for name in ("exp", "log", "sin", "cos", "tan", "tanh")},
    **{name: _primitive(name, 2, _FLOATS) for name in ("pow", "atan2")},
    **{name: _primitive(name, 2, _NUMBERS, is_test=True) for name in ("lt", "le", "eq", "ne")},
    **{name: _primitive(name, 2, _BITS) for name in ("and", "or", "xor")},
    "not": _primitive("not", 1, _BITS),
    "select": _primitive("select", 3, tuple(Element)),
    "div": _primitive("div", 2, _NUMBERS)._replace(for_integers=_truncated_quotient),
    "fmod": Function(2, _NUMBERS, _truncated_remainder),
    "sign": Function(1, _NUMBERS, _sign),
    "relu": Function(1, _NUMBERS, _relu),
    "clip": Function(3, _NUMBERS, _clip),
    "leaky_relu": Function(2, _NUMBERS, _leaky_relu),
    "elu": Function(2, _FLOATS, _elu),
    "sigmoid": Function(1, _FLOATS, _sigmoid),
    "silu": Function(1, _FLOATS, _silu),
    "softplus": Function(1, _FLOATS, _softplus),
    "gelu": Function(1, _FLOATS, _gelu),
    "gelu_tanh": Function(1, _FLOATS, _gelu_tanh),
}
