"""What each layer's element is, as an expression of its operands' elements."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

from xdsl.ir import SSAValue

from lamina.analysis.algebra import all_of, apply, clamp, floordiv, reduction, select
from lamina.analysis.borders import folded_back, inside
from lamina.analysis.expr import ZERO, Expr, const, index, load, terms_of
from lamina.analysis.stages import last
from lamina.dialects.image import Border
from lamina.dialects.tensor import dims, functions, layers, meaning, quantized
from lamina.dialects.tensor.building import known_values
from lamina.dialects.tensor.ops import LayerOp, layer_of
from lamina.dialects.tensor.types import shape_of, type_of
from lamina.passes.tensor.groups import Group
from lamina.passes.tensor.kernels.kernel import Kernel, Point, simplest
from lamina.passes.tensor.kernels.parameters import looked_up, parameter
from lamina.passes.tensor.kernels.terms import chosen, over_window, product, quotient, square, total


class Elements:
    """The elements of a group's tensors. A member's are computed where they are read, and any other's loaded."""

    def __init__(self, kernel: Kernel, group: Group) -> None:
        self.kernel, self.group = kernel, group
        self._known: dict[tuple[SSAValue, Point], Expr] = {}
        self._statistics: dict[str, Callable[[Point], Expr]] = {}

    def is_stored(self, tensor: SSAValue) -> bool:
        return tensor.owner not in self.group.members and not isinstance(layer_of(tensor), layers.Constant)

    def at(self, tensor: SSAValue, point: Sequence[Expr]) -> Expr:
        """The point must be inside, but for the axes whose extent is 1."""
        key = (tensor, point := simplest(point, shape_of(tensor)))
        if key not in self._known:
            if 0 in shape_of(tensor):
                self._known[key] = const(0, type_of(tensor).element.reads_as)
            elif isinstance(op := tensor.owner, LayerOp) and not self.is_stored(tensor):
                self._known[key] = self._computed(op, point)
            else:
                self._known[key] = self.kernel.stored(tensor, point)
        return self._known[key]

    def padded(self, tensor: SSAValue, point: Sequence[Expr], axes: Sequence[int], fill: Expr | float = 0) -> Expr:
        """At a point that may be outside, on these axes."""
        extents = {axis: self.kernel.extent(shape_of(tensor)[axis]) for axis in axes}
        nearest = [clamp(i, 0, last(extents[axis])) if axis in axes else i for axis, i in enumerate(point)]
        return select(inside([point[axis] for axis in axes], [*extents.values()]), self.at(tensor, nearest), fill)

    def finished(self, point: Sequence[Expr], anchored: Expr) -> Expr:
        """The group's result, where its anchor has this value."""
        assert self.group.anchor
        self._known[self.group.anchor.result, simplest(point, self.group.anchor.type.shape)] = anchored
        return self.at(self.group.last.result, point)

    def _broadcast(self, tensor: SSAValue, point: Point) -> Expr:
        return self.at(tensor, point[len(point) - type_of(tensor).rank :])

    def _computed(self, op: LayerOp, point: Point) -> Expr:
        number, element = self.kernel.number, op.type.element
        match op.layer, *op.operands:
            case (layers.Constant(values),) if len(values) > 1 and (known := known_values(op.result)) is not None:
                return load(self.kernel.weights(known), point)
            case (layers.Constant(values),):
                place = reduce(lambda row, k: row * op.type.fixed_shape[k] + point[k], range(len(point)), ZERO)
                choices = [number(v) if isinstance(v, dims.Size) else const(v, element.reads_as) for v in values]
                return chosen(place, choices)
            case layers.Map(name), *operands:
                values = (self._broadcast(operand, point) for operand in operands)
                return functions.FUNCTIONS[name](apply, type_of(operands[-1]).element, *values)
            case layers.Convert(), x:
                return functions.converted(apply, self.at(x, point), type_of(x).element, element)
            case quantized.Scaling() as layer, *operands:
                return self._scaled(layer, operands, point)
            case quantized.Lookup() as layer, x, table:
                return looked_up(self.kernel, layer, self.at(x, point), table, lambda k: self.at(table, [k]))
            case layers.Transpose(order), x:
                return self.at(x, [point[order.index(axis)] for axis in range(len(order))])
            case layers.Slice(starts, steps), x:
                return self.at(x, [number(s) + i * step for i, s, step in zip(point, starts, steps, strict=True)])
            case layers.Gather(axis), x, indices:
                end = axis + type_of(indices).rank
                place = clamp(self.at(indices, point[axis:end]), 0, last(self.kernel.extent(shape_of(x)[axis])))
                return self.at(x, (*point[:axis], place, *point[end:]))
            case (layers.Count(),):
                return point[0]
            case layers.Broadcast(), x:
                return self._broadcast(x, point)
            case layers.Extend(padding, border, fill), x:
                places = [i - number(before) for i, (before, _) in zip(point, padding, strict=True)]
                if border == "constant":
                    return self.padded(x, places, [k for k, each in enumerate(padding) if each != (0, 0)], fill)
                extents = [*map(self.kernel.extent, shape_of(x))]
                if border != "clamp":
                    places = [folded_back(i, n, Border(border)) for i, n in zip(places, extents, strict=True)]
                return self.at(x, [clamp(i, 0, last(n)) for i, n in zip(places, extents, strict=True)])
            case layers.Concatenate(axis), *parts:
                return self._joined([part for part in parts if shape_of(part)[axis] != 0], axis, point)
            case _:
                value = self._combined(op, point)
                return value if element is element.reads_as else functions.stored(apply, value, element)

    def _combined(self, op: LayerOp, point: Point) -> Expr:
        """For the layers whose result is rounded, or wraps round, only at the end."""
        match op.layer, *op.operands:
            case layers.BatchNorm(axis, epsilon), x, *statistics:
                gamma, beta, mean, variance = (self.at(each, [point[axis]]) for each in statistics)
                return apply("div", (self.at(x, point) - mean) * gamma, apply("sqrt", variance + epsilon)) + beta
            case layers.Resize() as layer, x:
                return self._resized(layer, x, point)
            case layers.Reduce(function, axes), x:
                return self._reduced(function, x, axes, point, lambda at: self.at(x, at))
            case layers.Softmax(axes, is_log), x:
                peak = self._statistic("peak", "max", x, axes, lambda at: self.at(x, at))
                total = self._statistic("total", "sum", x, axes, lambda at: apply("exp", self.at(x, at) - peak(at)))
                shifted = self.at(x, point) - peak(point)
                return (
                    shifted - apply("log", total(point))
                    if is_log
                    else apply("div", apply("exp", shifted), total(point))
                )
            case layers.LayerNorm(axes, epsilon), x:
                mean = self._statistic("mean", "mean", x, axes, lambda at: self.at(x, at))
                variance = self._statistic("variance", "mean", x, axes, lambda at: square(self.at(x, at) - mean(at)))
                return (self.at(x, point) - mean(point)) * apply("div", 1, apply("sqrt", variance(point) + epsilon))
            case layers.Matmul(is_bf16), a, b:
                k = self._counter("k", shape_of(a)[-1])
                factors = self._broadcast(a, (*point[:-1], k)), self._broadcast(b, (*point[:-2], k, point[-1]))
                return reduction("sum", product(*factors, is_bf16), [k])
            case layers.Conv() as layer, x, kernel:
                return self._convolved(layer, x, kernel, point)
            case quantized.QuantizedDense(), x, matrix, zero, bias:
                k = self._counter("k", shape_of(x)[-1])
                term = (self.at(x, (*point[:-1], k)) - self._broadcast(zero, (k,))) * self.at(matrix, (k, point[-1]))
                return reduction("sum", term, [k]) + self._parameter(bias, point)
            case quantized.QuantizedConv() as layer, x, kernel, zero, bias:
                return self._convolved(layer, x, kernel, point, zero) + self._parameter(bias, point)
            case layers.Pool() as layer, x:
                return self._pooled(layer, x, point)
            case _:
                raise NotImplementedError(op.layer)

    def _parameter(self, tensor: SSAValue, point: Point) -> Expr:
        known = known_values(tensor)
        return self._broadcast(tensor, point) if known is None else parameter(self.kernel, known, point)

    def _scaled(self, layer: quantized.Scaling, operands: Sequence[SSAValue], point: Point) -> Expr:
        readers = (
            self._parameter if layer.is_parameter(k, len(operands)) else self._broadcast for k in range(len(operands))
        )
        if isinstance(layer, quantized.Requantize) and layer.terms(operands)[1:]:
            self.kernel.is_unfused = True
        return layer.compute(apply, *(read(operand, point) for read, operand in zip(readers, operands, strict=True)))

    def _counter(self, name: str, extent: dims.Dim) -> Expr:
        return index(name, ZERO, self.kernel.extent(extent) - 1)

    def _joined(self, parts: Sequence[SSAValue], axis: int, point: Point) -> Expr:
        """Where all parts are whole vectors, so is each choice between them."""
        extents, (terms, offset) = [shape_of(part)[axis] for part in parts], terms_of(point[axis])
        lane = next((term for term, c in terms.items() if c == 1 and term.range.lo == 0), ZERO)
        width, others = int(lane.range.hi) + 1, [offset, *(c for term, c in terms.items() if term is not lane)]
        if not all(isinstance(n, int) and n % width == 0 for n in (*extents, *others)):
            lane, width = ZERO, 1
        place, options = floordiv(point[axis] - lane, width), list[tuple[Expr, Expr]]()
        for part, extent in zip(parts, extents, strict=True):
            count = self.kernel.extent(extent // width)
            own = clamp(place, 0, last(count)) * width + lane
            options.append((apply("lt", place, count), self.at(part, (*point[:axis], own, *point[axis + 1 :]))))
            place = place - count
        return reduce(lambda rest, option: select(*option, rest), reversed(options[:-1]), options[-1][1])

    def _resized(self, layer: layers.Resize, x: SSAValue, point: Point) -> Expr:
        axis, (step, offset, divisor) = layer.axis, map(self.kernel.number, (layer.step, layer.offset, layer.divisor))
        place, end = point[axis] * step + offset, last(self.kernel.extent(shape_of(x)[axis]))

        def near(distance: int) -> Expr:
            return self.at(x, (*point[:axis], clamp(floordiv(place, divisor) + distance, 0, end), *point[axis + 1 :]))

        if layer.method == "nearest":
            return near(0)
        if not type_of(x).element.is_float:
            return near(0) + quotient((near(1) - near(0)) * apply("mod", place, divisor), divisor)
        to_float = f"to_{type_of(x).element.reads_as.name}"
        fraction = apply("div", apply(to_float, apply("mod", place, divisor)), apply(to_float, divisor))
        return total([near(d) * weight for d, weight in meaning.resampling_weights(layer, fraction).items()])

    def _reduced(
        self, function: str, x: SSAValue, axes: Sequence[int], point: Point, term: Callable[[Point], Expr]
    ) -> Expr:
        type = type_of(x)
        counters = {axis: self._counter(f"k{axis}", type.shape[axis]) for axis in axes}
        value, loops = term(tuple(counters.get(axis, i) for axis, i in enumerate(point))), [*counters.values()]
        if not loops:
            return value
        extents = [self.kernel.extent(type.shape[axis]) for axis in axes]
        if function == "mean":
            return quotient(reduction("sum", value, loops), math.prod(extents, start=const(1)))
        value = reduction(function, value, loops)
        if function in ("min", "max") and not type.element.is_float:  # which start from the least or greatest term
            return select(all_of(apply("lt", 0, n) for n in extents), value, meaning.extreme(type.element, function))
        return value

    def _statistic(
        self, label: str, function: str, x: SSAValue, axes: Sequence[int], term: Callable[[Point], Expr]
    ) -> Callable[[Point], Expr]:
        """A reduction over some axes, in a stage that is read at any point of `x`."""
        if label not in self._statistics:
            type = type_of(x)
            kept = [axis for axis in range(type.rank) if axis not in axes]

            def value(*indices: Expr) -> Expr:
                point = tuple(dict(zip(kept, indices, strict=True)).get(axis, ZERO) for axis in range(type.rank))
                return self._reduced(function, x, axes, point, term)

            stage = self.kernel.stage(label, {f"i{k}": type.shape[k] for k in kept}, value, type.element.reads_as)
            self._statistics[label] = lambda point: load(stage, (point[axis] for axis in kept))
        return self._statistics[label]

    def window_places(self, layer: layers.Window, point: Sequence[Expr], tap: Sequence[Expr | int]) -> list[Expr]:
        """Where an element of the window lies, on the axes that it slides over."""
        axes = zip(point, tap, layer.strides, layer.dilations, layer.padding, strict=True)
        return [i * stride + k * gap - self.kernel.number(before) for i, k, stride, gap, (before, _) in axes]

    def _convolved(
        self, layer: layers.Convolution, x: SSAValue, kernel: SSAValue, point: Point, zero: SSAValue | None = None
    ) -> Expr:
        (batch, *places, filter), (*window, inputs, filters) = point, type_of(kernel).fixed_shape
        *tap, channel = loops = [self._counter(f"k{axis}", extent) for axis, extent in enumerate([*window, inputs])]
        source, is_hit = floordiv(filter, filters // layer.groups) * inputs + channel, list[Expr]()
        if isinstance(layer, layers.ConvTranspose):
            axes = zip(places, tap, layer.dilations, layer.padding, strict=True)
            fine = [i + self.kernel.number(before) - k * gap for i, k, gap, (before, _) in axes]
            places = [floordiv(i, stride) for i, stride in zip(fine, layer.strides, strict=True)]
            is_hit = [apply("eq", apply("mod", i, stride), 0) for i, stride in zip(fine, layer.strides, strict=True)]
        else:
            places = self.window_places(layer, places, tap)
        fill = self._broadcast(zero, (source,)) if zero else 0
        pixel = self.padded(x, (batch, *places, source), range(1, len(point) - 1), fill)
        is_bf16 = isinstance(layer, layers.Conv) and layer.bf16
        term = product(pixel - fill if zero else pixel, self.at(kernel, (*loops, filter)), is_bf16)
        return reduction("sum", select(all_of(is_hit), term, 0), loops)

    def _pooled(self, layer: layers.Pool, x: SSAValue, point: Point) -> Expr:
        (batch, *places, channel), type = point, type_of(x)
        extents = [*map(self.kernel.extent, type.shape[1:-1])]
        amounts = (dims.bounds(n)[1] - w for pair, w in zip(layer.padding, layer.window, strict=True) for n in pair)
        can_repeat = layer.function == "max" and set(layer.dilations) == {1} and max(amounts) < 0

        def element(tap: Sequence[Expr | int]) -> Expr:
            at = self.window_places(layer, places, tap)
            if can_repeat:  # the element at the edge is in the window too
                return self.at(x, (batch, *(clamp(i, 0, last(n)) for i, n in zip(at, extents, strict=True)), channel))
            fill = meaning.extreme(type.element, "max") if layer.function == "max" else 0
            return self.padded(x, (batch, *at, channel), range(1, len(point) - 1), fill)

        def counted(tap: Sequence[Expr | int]) -> Expr:
            return apply("to_i64", inside(self.window_places(layer, places, tap), extents))

        if layer.function == "max":
            return over_window("max", layer.window, element)
        return quotient(over_window("sum", layer.window, element), over_window("sum", layer.window, counted))
