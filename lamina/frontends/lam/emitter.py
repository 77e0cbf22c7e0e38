"""Writes one function's ops: each in the block where it belongs, and each pure one once."""

from collections import ChainMap
from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    BoolAttr,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    FileLineColLoc,
    FloatAttr,
    IntAttr,
    IntegerAttr,
    LocationAttr,
    StringAttr,
    TensorType,
    f32,
    f64,
    i64,
)
from xdsl.ir import Block, Operation, SSAValue

from lamina.dialects import image, labels
from lamina.frontends.lam.limits import MAX_LOOP_NESTING
from lamina.frontends.lam.spans import Span
from lamina.frontends.lam.values import Array, Computed, Constant, Origin, Scalar, Shape, Table, TableEntry
from lamina.scalars import BOOL, F32, F64, I64, OPERATIONS, Element

T = TypeVar("T")


@dataclass
class Frame:
    """A block being filled. The op that will own it joins the outer block later, after anything hoisted there."""

    block: Block
    known: ChainMap[Hashable, Any]
    level: "Frame | None" = None  # the body of the function or `repeat` around it, unless it is one
    loops: int = 0  # how many are open, here and in the blocks around

    def open_loop(self, span: Span) -> None:
        self.loops += 1
        if self.loops > MAX_LOOP_NESTING:
            cause = f"`repeat` blocks and `for` clauses nest more than {MAX_LOOP_NESTING} deep"
            raise span.error(cause, "merge some of them, or give an inner reduction a stage of its own")

    def discard(self) -> None:
        """Drops a body that turned out not to be needed, and with it its uses of other values."""
        self.block.erase(safe_erase=False)


def named(value: SSAValue, name: str) -> SSAValue:
    if SSAValue.is_valid_name(name):
        labels.name_counter(value, name)
    return value


class Emitter:
    def __init__(self, messages: dict[str, int]) -> None:
        self._messages = messages
        self.root = self.frame = Frame(Block(), ChainMap())
        self._location: LocationAttr = UNKNOWN_LOC

    @property
    def level(self) -> Frame:
        """Where statements go."""
        return self.frame.level or self.frame

    def error(self, message: str) -> int:
        """The message's index in the module's table."""
        return self._messages.setdefault(message, len(self._messages))

    @contextmanager
    def inside(self, frame: Frame) -> Generator[Block]:
        outer, self.frame = self.frame, frame
        yield frame.block
        self.frame = outer

    @contextmanager
    def on_line(self, span: Span) -> Generator[None]:
        """The ops that are added meanwhile have this line as their location."""
        outer, self._location = (
            self._location,
            FileLineColLoc(StringAttr(span.file.path), IntAttr(span.line), IntAttr(1)),
        )
        yield
        self._location = outer

    def stage_frame(self) -> Frame:
        """For the body of a stage or update, which shares no reads with the code around it."""
        return Frame(Block(), ChainMap(), self.level, self.level.loops)

    def inner_frame(self) -> Frame:
        """For the body of a reduction or a `repeat`."""
        return Frame(Block(), self.frame.known.new_child(), self.frame.level, self.frame.loops)

    def argument(self, name: str, type: Element | image.ArrayType) -> SSAValue:
        block = self.frame.block
        attribute = image.ELEMENT_TYPES[type.reads_as] if isinstance(type, Element) else type
        return named(block.insert_arg(attribute, len(block.args)), name)

    def add(self, op: Operation) -> None:
        op.location = self._location
        self.frame.block.add_op(op)

    def result(self, op: Operation, name: str = "") -> SSAValue:
        self.add(op)
        return named(op.results[0], name)

    def once(self, key: Hashable, make: Callable[[], T], frame: Frame | None = None) -> T:
        """What `make` gives in the frame, unless that is known there already."""
        frame = frame or self.frame
        if key not in frame.known:
            with self.inside(frame):
                frame.known[key] = make()
        return frame.known[key]

    def value(self, scalar: Scalar) -> SSAValue:
        if isinstance(scalar, Computed):
            return scalar.value
        if isinstance(scalar, TableEntry):
            return scalar.read(F32).value
        number, type = scalar.number, scalar.type

        def make() -> SSAValue:
            if type.is_float:
                rounded = OPERATIONS[f"to_{type.name}"](scalar.as_numpy()).item()
                return self.result(arith.ConstantOp(FloatAttr(rounded, f32 if type is F32 else f64)))
            attribute = BoolAttr.from_bool(bool(number)) if type is BOOL else IntegerAttr(int(number), i64)
            return self.result(arith.ConstantOp(attribute))

        return self.once((type, repr(number)), make, self.root)

    def values(self, scalars: Sequence[Scalar]) -> tuple[SSAValue, ...]:
        return tuple(self.value(scalar) for scalar in scalars)

    def operation(self, name: str, *operands: Scalar) -> Scalar:
        """An operation from the table, on operands that have the types it takes. Constants fold."""
        operation, type = OPERATIONS[name], operands[-1].type
        constants = [operand for operand in operands if isinstance(operand, Constant)]
        if len(constants) == len(operands):
            literal = all(constant.literal for constant in constants)
            numbers = (c.as_numpy() if c.literal else c.as_numpy().astype(c.type.dtype) for c in constants)
            return Constant(operation(*numbers).item(), operation.gives or type, literal)
        origin, values = max(operand.origin for operand in operands), self.values(operands)
        frame = self.frame if origin is Origin.data else self.level
        return Computed(self.once((name, values), lambda: self.result(image.scalar(name, *values)), frame), origin)

    def convert(self, scalar: Scalar, element: Element) -> Scalar:
        """The value that an element of that type holds once the scalar is stored in it."""
        if isinstance(scalar, TableEntry):
            scalar = scalar.read(F32 if element is F32 else F64)
        if isinstance(scalar, Constant):
            number = OPERATIONS[f"to_{element.name}"](scalar.as_numpy()).item()
            return Constant(number, element.reads_as, scalar.literal and not element.is_float)
        if element in (scalar.type, scalar.stored):
            return scalar
        converted = self.operation(f"to_{element.name}", scalar)
        return Computed(self.value(converted), converted.origin, element)

    def read(self, array: Array, indices: Sequence[Scalar], failure: Callable[[], str] | None = None) -> Computed:
        """An element. `failure` words the error, and is left out where the indices are known to be inside."""
        values = self.values(indices)
        shape = array.shape if failure and indices else None
        border, element = shape.border if shape else None, image.array_type(array.value).element
        fill = self.value(self.convert(shape.fill, element.reads_as)) if shape and shape.fill else None

        def make() -> SSAValue:
            error = self.error(failure()) if failure and shape and fill is None else None
            return self.result(image.ReadOp(array.value, values, error, border, fill))

        value = self.once((array.value, values, border, fill), make)
        return Computed(value, Origin.data, element)

    def table(self, table: Table, element: Element) -> Array:
        def make() -> Array:
            numbers = OPERATIONS[f"to_{element.name}"](table.numbers)
            type: TensorType[Any] = TensorType(image.ELEMENT_TYPES[element], numbers.shape)
            values = DenseIntOrFPElementsAttr(type, BytesAttr(numbers.tobytes()))
            value = self.result(image.TableOp(table.label, values), table.label)
            return Array(table.label, value, Shape(element, tuple(Constant.of(n) for n in numbers.shape)))

        return self.once((table, element), make, self.root)

    def shaped(self, label: str, source: SSAValue, shape: Shape) -> Array:
        return Array(label, self.result(image.ShapedOp(label, source, self.values(shape.extents)), label), shape)

    def stage(self, label: str, element: Element, extents: Sequence[Scalar], body: Frame, value: Scalar) -> SSAValue:
        """Ends `body` with a value that the element type holds, and makes it a stage."""
        with self.inside(body):
            self.add(image.YieldOp(self.value(value)))
        return self.result(image.StageOp(label, element, self.values(extents), body.block), label)

    def copy(self, label: str, source: Array | Scalar, element: Element) -> SSAValue:
        """A new stage with the extents and the converted elements of `source`."""
        extents = source.shape.extents if isinstance(source, Array) and source.shape else ()
        with self.inside(body := self.stage_frame()):
            names = image.axis_names(source.value) if isinstance(source, Array) else []
            indices = [Computed(self.argument(name, I64), Origin.data) for name in names]
            value = self.convert(self.read(source, indices) if isinstance(source, Array) else source, element)
        return self.stage(label, element, extents, body, value)

    def require(self, condition: Scalar, message: str) -> None:
        self.add(image.AssertOp(self.value(condition), self.error(message)))
