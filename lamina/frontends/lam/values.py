"""What an expression stands for while a program is built: a scalar or an array."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import SSAValue

from lamina.dialects.image import ELEMENTS, Border
from lamina.scalars import BOOL, F32, F64, I64, Element


class Origin(IntEnum):
    """The most that a scalar depends on."""

    arguments = auto()  # sizes, constants and scalar parameters: it may be an extent
    round = auto()  # the counter of a `repeat`
    data = auto()  # indices, reads and reductions: it belongs inside a stage


@dataclass(frozen=True)
class Constant:
    """A number known at compile time.

    One made only of literals is `literal`: as a float it keeps `f64` precision until another operand gives it one.
    """

    number: bool | int | float
    type: Element
    literal: bool = True
    origin: ClassVar = Origin.arguments

    @staticmethod
    def of(number: bool | int | float) -> "Constant":
        return Constant(number, BOOL if isinstance(number, bool) else I64 if isinstance(number, int) else F32)

    def as_numpy(self) -> NDArray[Any]:
        return np.asarray(self.number, (F64 if self.type.is_float else self.type).dtype)


@dataclass(frozen=True)
class Computed:
    """A scalar that the program computes. `stored` is the element type that it was read from, if any."""

    value: SSAValue
    origin: Origin
    stored: Element | None = field(default=None, compare=False)

    @property
    def type(self) -> Element:
        return ELEMENTS[self.value.type]


@dataclass(frozen=True)
class TableEntry:
    """A float read from a table. Like a literal it takes the other operand's precision, so the read waits for that."""

    read: Callable[[Element], Computed]
    type: ClassVar = F32
    origin: ClassVar = Origin.data


Scalar = Constant | Computed | TableEntry


@dataclass(frozen=True)
class Shape:
    """What a declaration says of an array, or of a scalar, which has no extents."""

    element: Element
    extents: tuple[Scalar, ...]
    border: Border | None = None
    fill: Scalar | None = None


@dataclass(frozen=True, eq=False)
class Array:
    """An array under one of its names. Without a shape it exists at every integer point.

    Inside an update of the array, `whole_axes` gives the index that must stand on each axis that the update covers.
    """

    label: str
    value: SSAValue
    shape: Shape | None
    whole_axes: Mapping[int, tuple[str, Scalar]] = field(default_factory=dict[int, tuple[str, Scalar]])


@dataclass(frozen=True, eq=False)
class Table:
    """A constant array, of `i64` or `f64`."""

    label: str
    numbers: NDArray[Any]


def describe(type: Element) -> str:
    return "a `bool`" if type is BOOL else "a float" if type.is_float else "an integer"


def stored_type(scalar: Scalar) -> Element:
    """The narrowest element type that is known to hold the scalar."""
    return scalar.stored if isinstance(scalar, Computed) and scalar.stored else scalar.type


def as_run_time(scalar: Scalar) -> Scalar:
    """The scalar as an argument: if it is known, it must still fold just as the running program would compute it."""
    return replace(scalar, literal=False) if isinstance(scalar, Constant) else scalar
