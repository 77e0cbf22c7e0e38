"""Types as written, extents, and the checks that an array or scalar has the type that it should."""

from collections.abc import Mapping

from xdsl.dialects import arith
from xdsl.ir import SSAValue

from lamina.dialects import facts, image
from lamina.dialects.image import Border, formulas
from lamina.frontends.lam import arithmetic, syntax
from lamina.frontends.lam.arguments import positional
from lamina.frontends.lam.emitter import Emitter
from lamina.frontends.lam.expressions import Evaluator
from lamina.frontends.lam.limits import MAX_AXES, MAX_EXTENT_TERMS
from lamina.frontends.lam.scopes import Scope
from lamina.frontends.lam.spans import Span
from lamina.frontends.lam.values import Computed, Constant, Origin, Scalar, Shape, describe, stored_type
from lamina.scalars import BOOL, F64, I64, MATH_FUNCTIONS, MAX_EXTENT, Element
from lamina.signature import Extent
from lamina.wording import counted, one_of


def element_of(name: syntax.Name, scope: Scope) -> Element:
    if name.text in Element.__members__:
        return Element[name.text]
    if is_type_variable(name):
        for outer in scope.outwards():
            if isinstance(element := outer.own(name.text), Element):
                return element
        raise name.span.error(f"no input has the type variable `{name.text}`", "use it as an input's type first")
    numpy_names = {element.value: f"write `{element.name}`" for element in Element}
    help = numpy_names.get(name.text) or f"the types are {' '.join(Element.__members__)}"
    raise name.span.error(f"`{name.text}` is not an element type", help)


def is_type_variable(name: syntax.Name) -> bool:
    return len(name.text) == 1 and name.text.isupper()


def shape_of(evaluate: Evaluator, label: str, type: syntax.Type, scope: Scope) -> Shape:
    element = element_of(type.element, scope)
    check_axes(len(type.extents), type.span)
    extents = tuple(_extent(evaluate, label, node, scope) for node in type.extents)
    if type.border is None:
        return Shape(element, extents)
    name = syntax.name_of(type.border)
    if name.text not in Border.__members__:
        raise name.span.error(f"`{name.text}` is not a border", one_of(name.text, Border.__members__))
    if not extents:
        raise type.border.span.error(f"`{label}` is a scalar, so it has no border", "remove the border")
    border, given = Border(name.text), positional(type.border) if isinstance(type.border, syntax.Call) else []
    if len(given) != (border is Border.constant):
        usage = "constant(0)" if border is Border.constant else border.value
        cause = f"`{border.value}` takes {counted(int(border is Border.constant), 'argument')}, found {len(given)}"
        raise type.border.span.error(cause, f"write `border {usage}`")
    return Shape(element, extents, border, _fill(evaluate, label, element, given[0], scope) if given else None)


def check_axes(rank: int, span: Span) -> None:
    if rank > MAX_AXES:
        raise span.error(f"an array has at most {MAX_AXES} axes, found {rank}", "merge some of them")


def _from_arguments(value: Scalar, role: str, span: Span) -> Scalar:
    if value.origin is not Origin.arguments:
        raise span.error(
            f"{role} can depend only on sizes, constants and scalar parameters",
            "it cannot come from an array's elements, an updated scalar or the counter of a `repeat`",
        )
    return value


def _extent(evaluate: Evaluator, label: str, node: syntax.Expression, scope: Scope) -> Scalar:
    extent = _from_arguments(evaluate.integer(node, scope, "an extent"), "an extent", node.span)
    if isinstance(extent, Constant) and not 0 <= extent.number <= MAX_EXTENT:
        raise node.span.error(f"an extent of `{label}` must be from 0 to {MAX_EXTENT}, found {extent.number}")
    return extent


def _fill(evaluate: Evaluator, label: str, element: Element, node: syntax.Expression, scope: Scope) -> Scalar:
    value = _from_arguments(evaluate.scalar(node, scope), "a border's value", node.span)
    arithmetic.check_storable(value, element, label, node.span)
    if element.is_integer:
        require_within(evaluate.emit, value, element.limits, f"the border of `{label}`", node.span)
    return evaluate.emit.convert(value, element)


def require_within(emit: Emitter, value: Scalar, limits: tuple[int, int], subject: str, span: Span) -> None:
    """Refuses an integer outside the limits: now if it is known, and otherwise when the program runs."""
    lo, hi = limits
    cause = f"{subject} must be from {lo} to {hi}"
    if isinstance(value, Constant):
        if not lo <= value.number <= hi:
            raise span.error(f"{cause}, found {value.number}")
        return
    least, greatest = stored_type(value).limits
    if least < lo or greatest > hi:
        above = arithmetic.binary(emit, "<=", Constant.of(lo), value, span)
        below = arithmetic.binary(emit, "<=", value, Constant.of(hi), span)
        emit.require(emit.operation("and", above, below), span.diagnostic(cause))


def require_valid_extents(emit: Emitter, label: str, shape: Shape, span: Span) -> None:
    for extent in shape.extents:
        if isinstance(extent, Computed):
            subject = f"an extent of `{label}`"
            emit.once(
                ("valid", extent.value),
                lambda extent=extent, subject=subject: require_within(emit, extent, (0, MAX_EXTENT), subject, span),
            )


def assume_valid_extent(emit: Emitter, extent: Scalar) -> None:
    """Notes an extent that the caller has checked."""
    if isinstance(extent, Computed):
        emit.once(("valid", extent.value), lambda: None)


def fit(emit: Emitter, value: Scalar, element: Element, subject: str, span: Span) -> Scalar:
    """A scalar argument as its parameter's type, which must hold it."""
    too_wide = value.type is F64 and element is not F64
    if too_wide or (value.type.is_float and not element.is_float) or (element is BOOL and value.type is not BOOL):
        found = "an `f64`" if too_wide else describe(value.type)
        raise span.error(f"{subject} is `{element.name}`, found {found}", f"convert it with `{element.name}(v)`")
    if element.is_integer:
        require_within(emit, value, element.limits, f"{subject}, which is `{element.name}`,", span)
    return emit.convert(value, I64 if element.is_integer else element)


def require_same(emit: Emitter, expected: Shape, found: Shape, subject: str, span: Span) -> None:
    """Refuses an array of another type or other extents: now if that is certain, otherwise when the program runs."""
    cause = f"{subject} must be `{spelled(expected)}`, found `{spelled(found)}`"
    if len(expected.extents) != len(found.extents):
        raise span.error(cause, "the numbers of axes differ")
    if expected.element is not found.element:
        raise span.error(cause, f"nothing is converted silently: copy it to a stage declared `{expected.element.name}`")
    for axis, (a, b) in enumerate(zip(expected.extents, found.extents, strict=True)):
        (base_a, offset_a), (base_b, offset_b) = _split_offset(a), _split_offset(b)
        help = f"the extents differ on axis {axis}"
        if base_a is not base_b:
            emit.require(emit.operation("eq", a, b), span.diagnostic(cause, help))
        elif offset_a != offset_b:
            raise span.error(cause, help)


def _split_offset(extent: Scalar) -> tuple[SSAValue | None, int]:
    """The extent as a value plus a constant."""
    if not isinstance(extent, Computed):
        assert isinstance(extent, Constant)
        return None, int(extent.number)
    value, offset = extent.value, 0
    while isinstance(op := value.owner, image.ScalarOp) and op.OPERATION.name in ("add", "sub"):
        if not isinstance(constant := op.arguments[1].owner, arith.ConstantOp):
            break
        value, offset = op.arguments[0], offset + facts.to_data(constant.value) * (-1) ** (op.OPERATION.name == "sub")
    return value, offset


def spelled(shape: Shape) -> str:
    extents = ", ".join(str(e.number) if isinstance(e, Constant) else _spelled_extent(e) for e in shape.extents)
    return f"{shape.element.name}[{extents}]" if extents else shape.element.name


def _spelled_extent(extent: Scalar) -> str:
    assert isinstance(extent, Computed)
    return _spelled_value(extent.value, 3)


def _spelled_value(value: SSAValue, depth: int) -> str:
    op = value.owner
    if isinstance(op, arith.ConstantOp):
        return str(facts.to_data(op.value))
    if not isinstance(op, image.ScalarOp):
        return value.name_hint or "..."
    if depth == 0:
        return "..."
    parts = [_spelled_value(operand, depth - 1) for operand in op.arguments]
    if symbol := arithmetic.SYMBOLS.get(op.OPERATION.name):
        return f" {symbol} ".join(f"({part})" if " " in part else part for part in parts)
    return f"{op.OPERATION.name.removeprefix('to_')}({', '.join(parts)})"


def _approximated_in_f64(value: SSAValue) -> str | None:
    if not isinstance(op := value.owner, image.ScalarOp):
        return None
    if op.OPERATION.name in MATH_FUNCTIONS and image.ELEMENTS[value.type] is F64:
        return op.OPERATION.name
    return next(filter(None, map(_approximated_in_f64, op.arguments)), None)


def formula(extent: Scalar, names: Mapping[SSAValue, str], span: Span) -> Extent:
    """The extent as the runtime computes it, from the names of the function's arguments."""
    if isinstance(extent, Constant):
        return int(extent.number)
    assert isinstance(extent, Computed)
    if (found := formulas.formula(extent.value, names, MAX_EXTENT_TERMS)) is None:
        raise span.error(f"an extent in a signature has at most {MAX_EXTENT_TERMS} terms", "simplify it")
    if name := _approximated_in_f64(extent.value):
        cause = f"an extent in a signature cannot take `{name}` of an `f64`, whose last bit is not certain"
        raise span.error(cause, "convert its operands with `f32(v)`")
    return found
