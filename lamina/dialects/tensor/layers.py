"""Each kind of layer: its options, and the type that it gives for the types that it takes.

Axes count from 0. The options `shape` and `element` are not printed, since the result's type shows them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from lamina.dialects.checks import expect, expect_count, listed
from lamina.dialects.tensor import dims
from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.functions import FUNCTIONS
from lamina.dialects.tensor.requirements import Requirements
from lamina.dialects.tensor.types import Shape, Type
from lamina.scalars import BOOL, F32, I64, Element

Padding = tuple[tuple[Dim, Dim], ...]
"""How many elements go before and after, on each axis."""


@dataclass(frozen=True)
class Layer:
    name: ClassVar[str]
    arity: ClassVar[int | None] = 1

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        raise NotImplementedError


def _expect_axes(axes: Sequence[int], type: Type) -> None:
    is_valid = len(set(axes)) == len(axes) and all(0 <= axis < type.rank for axis in axes)
    expect(is_valid, f"distinct axes of {type}", list(axes))


def _expect_floats(type: Type) -> None:
    expect(type.element.is_float, "floats", type)


def _expect_alike(operands: Sequence[Type]) -> None:
    expect(len({each.element for each in operands}) == 1, "one element type", " and ".join(map(str, operands)))


def _expect_factors(operands: Sequence[Type], is_bf16: bool) -> None:
    _expect_alike(operands)
    expect(not is_bf16 or operands[0].element is F32, "f32 to round to bf16", operands[0])


@dataclass(frozen=True)
class Constant(Layer):
    """A few values, in row-major order. An integer may depend on the sizes."""

    name, arity = "constant", 0
    values: tuple[float | Dim, ...]
    element: Element
    shape: Shape

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        expect(len(self.values) == dims.product(self.shape), f"{dims.product(self.shape)} values", len(self.values))
        for value in self.values if not self.element.is_float else ():
            lo, hi = self.element.limits
            fits = self.element is I64 if isinstance(value, dims.Size) else type(value) is int and lo <= value <= hi
            expect(fits, f"a value of type {self.element.name}", value)
        return Type(self.element, self.shape)


@dataclass(frozen=True)
class Weights(Layer):
    """Values that the weights file holds."""

    name, arity = "weights", 0
    blob: str
    element: Element
    shape: Shape

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        expect(all(isinstance(extent, int) for extent in self.shape), "fixed extents", list(self.shape))
        return Type(self.element, self.shape)


@dataclass(frozen=True)
class Count(Layer):
    """The integers from 0, along one axis."""

    name, arity = "count", 0
    shape: Shape

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        expect_count(self.shape, 1, "extent")
        require.at_most(0, self.shape[0], "an extent that is not negative")
        return Type(I64, self.shape)


@dataclass(frozen=True)
class Window(Layer):
    """A layer that slides a window over the axes between the first, the batch, and the last, the channels."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: Padding

    def check(self, image: Type, window: Shape) -> None:
        expect(image.rank >= 3, "a batch axis, axes to slide over and channels", image)
        expect(image.element is not BOOL, "numbers", image)
        for option in (window, self.strides, self.dilations, self.padding):
            expect(len(option) == image.rank - 2, f"a window of {image.rank - 2} axes", list(option))
        steps = (*window, *self.strides, *self.dilations)
        expect(all(isinstance(n, int) and n > 0 for n in steps), "a fixed, positive window and steps", list(steps))

    def reaches(self, window: Shape) -> list[Dim]:
        return [(extent - 1) * dilation + 1 for extent, dilation in zip(window, self.dilations, strict=True)]

    def slid(self, require: Requirements, image: Type, window: Shape) -> list[Dim]:
        self.check(image, window)
        extents: list[Dim] = []
        for extent, reach, stride, (before, after) in zip(
            image.shape[1:-1], self.reaches(window), self.strides, self.padding, strict=True
        ):
            require.at_most(reach, before + extent + after, "an image as large as the window")
            extents.append((before + extent + after - reach) // stride + 1)
        return extents


@dataclass(frozen=True)
class Convolution(Window):
    """A layer whose second operand is a kernel `[..., channels / groups, filters]`."""

    groups: int = 1

    def convolved(self, require: Requirements, image: Type, kernel: Type) -> Shape:
        self.check_channels(require, image, kernel)
        return image.shape[0], *self.slid(require, image, kernel.shape[:-2]), kernel.shape[-1]

    def check_channels(self, require: Requirements, image: Type, kernel: Type) -> None:
        self.check(image, kernel.shape[:-2])
        is_whole = self.groups > 0 and all(isinstance(extent, int) and extent > 0 for extent in kernel.shape)
        expect(is_whole and kernel.shape[-1] % self.groups == 0, f"a fixed kernel for {self.groups} groups", kernel)
        require.equal(image.shape[-1], kernel.shape[-2] * self.groups, "as many channels as the kernel takes")


@dataclass(frozen=True)
class Conv(Convolution):
    """Correlates `[batch, ..., channels]`, padded with zeros, with a kernel `[..., channels / groups, filters]`.

    With `bf16`, both are first rounded to that type's 8 bits of precision.
    """

    name, arity = "conv", 2
    bf16: bool = False

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        _expect_factors(operands, self.bf16)
        return operands[0].with_shape(self.convolved(require, *operands))


@dataclass(frozen=True)
class ConvTranspose(Conv):
    """Adds the kernel, times each element, at `stride * index - before`. `padding` is cut off; a negative one adds."""

    name = "conv_transpose"

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        image, kernel = operands
        _expect_factors(operands, self.bf16)
        self.check_channels(require, image, kernel)
        extents: list[Dim] = []
        for extent, reach, stride, (before, after) in zip(
            image.shape[1:-1], self.reaches(kernel.shape[:-2]), self.strides, self.padding, strict=True
        ):
            require.at_most(1, extent, "an image that is not empty")
            extents.append((extent - 1) * stride + reach - before - after)
            require.at_most(0, extents[-1], "padding that leaves something")
        return image.with_shape([image.shape[0], *extents, kernel.shape[-1]])


@dataclass(frozen=True)
class Pool(Window):
    """The greatest or the mean of the elements in each window. The padding does not count.

    A mean of integers is rounded to the nearest, with halves going up, here as in `reduce` and `resize`.
    """

    name = "pool"
    window: tuple[int, ...]
    function: Literal["max", "mean"]

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        (image,) = operands
        extents = self.slid(require, image, self.window)
        for extent in image.shape[1:-1]:
            require.at_most(1, extent, "an image that is not empty")
        return image.with_shape([image.shape[0], *extents, image.shape[-1]])


@dataclass(frozen=True)
class Matmul(Layer):
    """Multiplies the matrices in the last two axes. The other axes are broadcast. `bf16` is as for `conv`."""

    name, arity = "matmul", 2
    bf16: bool = False

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        a, b = operands
        _expect_factors(operands, self.bf16)
        expect(min(a.rank, b.rank) >= 2 and a.element is not BOOL, "matrices of numbers", f"{a} and {b}")
        require.equal(a.shape[-1], b.shape[-2], "as many columns on the left as rows on the right")
        return a.with_shape([*require.broadcast([a.shape[:-2], b.shape[:-2]]), a.shape[-2], b.shape[-1]])


@dataclass(frozen=True)
class BatchNorm(Layer):
    """`(x - mean) * gamma / sqrt(variance + epsilon) + beta`, of `x, gamma, beta, mean, variance`, along an axis."""

    name, arity = "batch_norm", 5
    axis: int
    epsilon: float

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        x, *statistics = operands
        _expect_floats(x)
        _expect_alike(operands)
        _expect_axes([self.axis], x)
        for each in statistics:
            expect(each.rank == 1, "statistics with one axis", each)
            require.equal(x.shape[self.axis], each.shape[0], "a statistic for each channel")
        return x


@dataclass(frozen=True)
class LayerNorm(Layer):
    """`(x - mean) / sqrt(variance + epsilon)`, with the mean and variance of `x` itself over some axes."""

    name = "layer_norm"
    axes: tuple[int, ...]
    epsilon: float

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        _expect_floats(operands[0])
        _expect_axes(self.axes, operands[0])
        return operands[0]


@dataclass(frozen=True)
class Softmax(Layer):
    """`exp(x) / sum(exp(x))` over some axes, or its logarithm."""

    name = "softmax"
    axes: tuple[int, ...]
    log: bool = False

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        _expect_floats(operands[0])
        _expect_axes(self.axes, operands[0])
        return operands[0]


@dataclass(frozen=True)
class Map(Layer):
    """Applies a function, such as `add` or `relu`, element by element. Its operands are broadcast."""

    name, arity = "map", None
    function: str

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        expect(self.function in FUNCTIONS, f"a function ({listed(FUNCTIONS)})", self.function)
        function, element = FUNCTIONS[self.function], operands[-1].element
        expect_count(operands, function.arity, "operand")
        if is_select := self.function == "select":
            expect(operands[0].element is BOOL, "a condition of type bool", operands[0])
        _expect_alike(operands[is_select:])
        expect(element in function.takes, f"{listed(each.name for each in function.takes)}", element.name)
        return Type(BOOL if function.is_test else element, require.broadcast([each.shape for each in operands]))


@dataclass(frozen=True)
class Convert(Layer):
    """Changes the element type. An integer wraps round; a float is truncated toward zero, and saturates."""

    name = "convert"
    element: Element

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        return Type(self.element, operands[0].shape)


@dataclass(frozen=True)
class Reduce(Layer):
    """Combines the elements along some axes, whose extents become 1. An `arg` function gives the first best index."""

    name = "reduce"
    function: Literal["sum", "mean", "prod", "min", "max", "argmin", "argmax"]
    axes: tuple[int, ...]

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        (x,) = operands
        _expect_axes(self.axes, x)
        expect(x.element is not BOOL, "numbers", x)
        shape = tuple(1 if axis in self.axes else extent for axis, extent in enumerate(x.shape))
        if not self.function.startswith("arg"):
            return x.with_shape(shape)
        expect_count(self.axes, 1, "axis")
        require.at_most(1, x.shape[self.axes[0]], "an axis that is not empty")
        return Type(I64, shape)


@dataclass(frozen=True)
class Resize(Layer):
    """Resamples one axis, whose ends are repeated: element `i` comes from the place `(step * i + offset) / divisor`.

    `nearest` takes the element at or before that place, and `cubic` has Keys's kernel with the parameter `sharpness`.
    """

    name = "resize"
    method: Literal["nearest", "linear", "cubic"]
    axis: int
    extent: Dim
    step: Dim
    offset: Dim
    divisor: Dim
    sharpness: float = -0.5

    @property
    def taps(self) -> int:
        """How many elements each result is made from."""
        return {"nearest": 1, "linear": 2, "cubic": 4}[self.method]

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        (x,) = operands
        _expect_axes([self.axis], x)
        if self.method == "cubic" or (self.method == "linear" and x.element is BOOL):
            _expect_floats(x)
        require.at_most(1, x.shape[self.axis], "an axis that is not empty")
        require.at_most(1, self.divisor, "a positive divisor")
        require.at_most(0, self.extent, "an extent that is not negative")
        return x.with_extent(self.axis, self.extent)


@dataclass(frozen=True)
class Extend(Layer):
    """Pads every axis with one of the language's borders, or with `value`. A negative amount cuts elements off."""

    name = "extend"
    padding: Padding
    border: Literal["constant", "clamp", "mirror", "reflect", "wrap"] = "constant"
    value: float = 0

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        (x,) = operands
        expect_count(self.padding, x.rank, "amount of padding", "amounts of padding")
        if not x.element.is_float:
            lo, hi = x.element.limits
            expect(lo <= self.value <= hi and self.value == int(self.value), f"a value of {x}", self.value)
        for extent, (before, after) in zip(x.shape, self.padding, strict=True):
            require.at_most(0, before + extent + after, "padding that leaves something")
            if self.border != "constant" and (before, after) != (0, 0):
                require.at_most(1, extent, "an axis that is not empty")
        return x.with_shape([sum(amounts, extent) for extent, amounts in zip(x.shape, self.padding, strict=True)])


@dataclass(frozen=True)
class Concatenate(Layer):
    """Joins its operands along an axis."""

    name, arity = "concatenate", None
    axis: int

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        _expect_alike(operands)
        _expect_axes([self.axis], operands[0])
        shape = [*operands[0].shape]
        for other in operands[1:]:
            expect(other.rank == len(shape), f"operands with {len(shape)} axes", other)
            for axis, extent in enumerate(other.shape):
                is_joined = axis == self.axis
                shape[axis] = shape[axis] + extent if is_joined else require.equal(shape[axis], extent, "equal extents")
        return operands[0].with_shape(shape)


@dataclass(frozen=True)
class Slice(Layer):
    """Takes the elements at `start + step * index` on each axis."""

    name = "slice"
    starts: tuple[Dim, ...]
    steps: tuple[int, ...]
    shape: Shape

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        (x,) = operands
        for option in (self.starts, self.steps, self.shape):
            expect(len(option) == x.rank, f"a slice of {x.rank} axes", list(option))
        for extent, start, step, count in zip(x.shape, self.starts, self.steps, self.shape, strict=True):
            require.at_most(0, count, "an extent that is not negative")
            if count != 0 and (start, step, count) != (0, 1, extent):
                is_taken = dims.minimum(count, 1)
                for place in (start, start + step * (count - 1)):
                    require.at_most(0, place * is_taken, "a slice that lies inside")
                    require.at_most((place + 1) * is_taken, extent, "a slice that lies inside")
        return x.with_shape(self.shape)


@dataclass(frozen=True)
class Gather(Layer):
    """Looks up each of its second operand's indices along an axis of its first. One outside is an error."""

    name, arity = "gather", 2
    axis: int

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        x, indices = operands
        _expect_axes([self.axis], x)
        expect(indices.element.is_integer, "integers as indices", indices)
        require.at_most(1, x.shape[self.axis], "an axis that is not empty")
        return x.with_shape([*x.shape[: self.axis], *indices.shape, *x.shape[self.axis + 1 :]])

    @staticmethod
    def failure(label: str) -> str:
        return f"the layer `{label}` was given an index that is outside its axis"


@dataclass(frozen=True)
class View(Layer):
    """Reshapes: the same elements in row-major order, with other extents."""

    name = "view"
    shape: Shape

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        require.equal(dims.product(operands[0].shape), dims.product(self.shape), "as many elements after as before")
        for extent in self.shape:
            require.at_most(0, extent, "an extent that is not negative")
        return operands[0].with_shape(self.shape)


@dataclass(frozen=True)
class Transpose(Layer):
    """The result's axis `k` is the operand's axis `order[k]`."""

    name = "transpose"
    order: tuple[int, ...]

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        (x,) = operands
        expect(sorted(self.order) == [*range(x.rank)], f"an order of the axes of {x}", list(self.order))
        return x.with_shape([x.shape[axis] for axis in self.order])


@dataclass(frozen=True)
class Broadcast(Layer):
    """Repeats its operand along new first axes, and along those whose extent is 1."""

    name = "broadcast"
    shape: Shape

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        (x,) = operands
        expect(x.rank <= len(self.shape), f"at least {x.rank} axes", list(self.shape))
        for old, new in zip(x.shape[::-1], self.shape[::-1], strict=False):
            if old != 1:
                require.equal(old, new, "extents that are equal, or 1")
        for extent in self.shape:
            require.at_most(0, extent, "an extent that is not negative")
        return x.with_shape(self.shape)


@dataclass(frozen=True)
class Pipeline(Layer):
    """One output of a function of `image` ops. It takes a tensor with no axes for each scalar, and then `sizes`."""

    name, arity = "pipeline", None
    callee: str
    sizes: tuple[Dim, ...]
    output: int
    element: Element
    shape: Shape

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        for extent in self.shape:
            require.at_most(0, extent, "an extent that is not negative")
        return Type(self.element, self.shape)


LAYERS: list[type[Layer]] = [
    *(Constant, Weights, Conv, ConvTranspose, Pool, Matmul, BatchNorm, LayerNorm, Softmax, Map, Convert, Reduce),
    *(Resize, Extend, Concatenate, Slice, Gather, View, Transpose, Broadcast, Count, Pipeline),
]
