"""What every layer is, and the builder that it adds itself to."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, NoReturn, cast, dataclass_transform

from xdsl.ir import SSAValue

from lamina.dialects.tensor import layers
from lamina.dialects.tensor.building import Network, Unfit
from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.types import shape_of, type_of
from lamina.frontends.keras.options import Axes, BadArgument, matched
from lamina.frontends.keras.trees import leaves
from lamina.scalars import F32, F64, Element, Values

Version = tuple[int, ...]
LATEST: Version = (3,)
MAX_WEIGHTS = 2**30  # in one variable


@dataclass_transform(frozen_default=True, eq_default=False)
class _Options:
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)


class Layer(_Options):
    """A layer object, which may be called several times. Its fields are Keras's arguments, in Keras's order."""

    _: KW_ONLY
    kind: str  # the name of its class in Keras
    name: str
    trainable: bool = True
    dtype: str = "float32"

    def __repr__(self) -> str:
        return self.kind

    @property
    def rank(self) -> int:
        """The 2 of `Conv2D`."""
        return int(re.findall(r"\d", self.kind)[0])

    @property
    def element(self) -> Element:
        """What it computes in. Half precision is widened."""
        return F64 if self.dtype == "float64" else F32

    @cached_property
    def calls(self) -> int:
        """How many calls of simple layers one call of it comes to."""
        return max(sum(part.calls for parts in self.parts().values() for part in parts), 1)

    def option(self, name: str) -> Any:
        """For a base class, which cannot declare it without fixing its place among the arguments."""
        return vars(self).get(name)

    def variables(self) -> list[str]:
        """The names of its weights, in the order in which Keras saves them."""
        return []

    def parts(self) -> Mapping[str, Sequence["Layer"]]:
        """The layers inside it, by the attribute that Keras saves them under."""
        return {}

    def call(self, net: "Builder", *positional: Any, **named: Any) -> Any:
        """A tensor, or a list of several."""
        return self.apply(net, self.autocast(net, matched(_on_one, self.kind, positional, named)["inputs"]))

    def autocast(self, net: "Builder", x: SSAValue) -> SSAValue:
        return net.convert(x, self.element) if type_of(x).element.is_float else x

    def apply(self, net: "Builder", x: SSAValue) -> SSAValue:
        raise NotImplementedError


def _on_one(inputs: SSAValue) -> None:
    """The arguments that most layers are called with."""


Weights = Callable[[Layer, str, tuple[int, ...]], Values]
"""Gives a layer's variable, which must have this shape, or raises `Unfit`."""


class Builder(Network):
    """`version` is that of the Keras which saved the model, since some layers have changed their meaning."""

    def __init__(self, name: str, weights: Weights, version: Version = LATEST) -> None:
        super().__init__(name)
        self.version, self.source = version, weights

    def call(self, layer: Layer, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        outer, self.label = self.label, layer.name
        modes = {"training", "mask"}.difference(layer.option("parameters") or ())
        if any(leaf is not None and leaf is not False for mode in modes for leaf in leaves(named.get(mode))):
            self.refuse("is called with `training` or `mask`, which Lamina does not support")
        try:
            result = layer.call(self, *positional, **{k: v for k, v in named.items() if k not in modes})
        except (BadArgument, OverflowError) as problem:
            self.refuse(f"is called wrongly: {problem}")
        self.label = outer
        return result

    def refuse(self, cause: str) -> NoReturn:
        raise Unfit(f"the layer `{self.label}` {cause}")

    def values(self, layer: Layer, variable: str, shape: Sequence[Dim]) -> Values:
        count = 1
        for extent in shape:
            if not isinstance(extent, int):
                self.refuse(f"has weights whose shape depends on `{extent}`, so that extent must be fixed")
            count *= extent
        if count > MAX_WEIGHTS:
            self.refuse(f"has {count:,} weights, and a variable holds at most {MAX_WEIGHTS:,}")
        return self.source(layer, variable, cast(tuple[int, ...], tuple(shape)))

    def weights(self, layer: Layer, variable: str, shape: Sequence[Dim]) -> SSAValue:
        return self.constant(self.values(layer, variable, shape), layer.element)

    def convert(self, x: SSAValue, element: Element) -> SSAValue:
        return x if type_of(x).element is element else self.add(layers.Convert(element), x)

    def floats(self, x: SSAValue) -> SSAValue:
        return x if type_of(x).element.is_float else self.convert(x, F32)

    def axis(self, x: SSAValue, axis: int, added: int = 0) -> int:
        """Counted from 0, among those of `x` and so many new ones."""
        rank = type_of(x).rank + added
        if not -rank <= axis < rank:
            self.refuse(f"needs the axis {axis}, which `{type_of(x)}` lacks")
        return axis % rank

    def axes(self, x: SSAValue, axes: Axes | None, added: int = 0) -> tuple[int, ...]:
        """In rising order. None stands for all."""
        given = range(type_of(x).rank) if axes is None else [axes] if isinstance(axes, int) else axes
        if len(found := {self.axis(x, axis, added) for axis in given}) < len(given):
            self.refuse(f"names an axis twice in {list(given)}")
        return tuple(sorted(found))

    def expect_rank(self, x: SSAValue, rank: int) -> None:
        if type_of(x).rank != rank:
            self.refuse(f"takes {rank} axes, the first being the batch, but is given `{type_of(x)}`")

    def along(self, x: SSAValue, axes: Sequence[int], values: Values) -> SSAValue:
        """A constant that lies along these axes of `x`."""
        extents = dict(zip(axes, values.shape, strict=True))
        shape = [extents.get(axis, 1) for axis in range(min(axes), len(shape_of(x)))] if axes else []
        return self.constant(values.reshape(shape), type_of(x).element)


def snake_case(kind: str) -> str:
    """As Keras has it: `re_lu`, `conv2d_transpose`."""
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", kind).lower()
