"""A kernel as it is being written: its operands, its stages and their schedule."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, i64
from xdsl.ir import SSAValue

from lamina.analysis.algebra import apply, floordiv
from lamina.analysis.expr import ZERO, Expr, Name, const, load, postorder, symbol
from lamina.analysis.ranges import FULL, Range
from lamina.analysis.stages import Input, Pipeline, Stage, new_axes, new_stage
from lamina.dialects import facts
from lamina.dialects.blobs import Blob
from lamina.dialects.directives import Directive
from lamina.dialects.image import ArrayType
from lamina.dialects.tensor import dims
from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.types import Shape, shape_of, type_of
from lamina.passes.image.directing import Directives
from lamina.passes.image.writer import write_pipeline
from lamina.scalars import F32, I64, MAX_EXTENT, Element, Values
from lamina.signature import Extent, Parameter, Signature
from lamina.target import Target

Point = tuple[Expr, ...]


def simplest(point: Sequence[Expr], shape: Sequence[Dim]) -> Point:
    """With 0 for each axis whose extent is 1, so that a point has one spelling, whether it was broadcast or not."""
    return tuple(ZERO if extent == 1 else i for i, extent in zip(point, shape, strict=True))


class Kept(NamedTuple):
    """A tensor that one of a kernel's stages holds."""

    at: Callable[..., Expr]
    lanes: int  # the most channels that one vector can load


class Kernel:
    """Each extent that depends on the network's sizes is a size of its own, so that equal layers give equal kernels."""

    def __init__(self, target: Target, is_strict: bool, likely_sizes: Mapping[str, int]) -> None:
        self.target, self.is_strict, self._likely_sizes = target, is_strict, likely_sizes
        self.lanes = 1 if target.scalar else target.vector_bytes // F32.dtype.itemsize
        self.is_unfused = False  # whether each float operation must be rounded by itself
        self.arrays: dict[tuple[SSAValue | Blob, Shape], Input] = {}
        self.numbers: dict[Dim, Expr] = {}
        self.sizes: dict[Dim, Expr] = {}
        self.kept: dict[SSAValue, Kept] = {}
        self._pipeline = Pipeline([], target)
        self._rows: dict[tuple[Point, Shape], Expr] = {}

    def likely(self, dim: Dim) -> int:
        value = dims.substituted(dim, self._likely_sizes)
        assert isinstance(value, int)
        return min(max(value, 1), MAX_EXTENT)

    def extent(self, dim: Dim) -> Expr:
        if isinstance(dim, int):
            return const(dim)
        return self.sizes.setdefault(dim, symbol(f"n{len(self.sizes)}", I64, Range(0, MAX_EXTENT)))

    def number(self, dim: Dim) -> Expr:
        """Of any sign."""
        if isinstance(dim, int) or dim in self.sizes:
            return self.extent(dim)
        if dims.bounds(dim)[0] >= 0 and dims.bounds(dim)[1] <= MAX_EXTENT:
            return self.extent(dim)
        return self.numbers.setdefault(dim, symbol(f"m{len(self.numbers)}", I64))

    def array(self, source: SSAValue | Blob, element: Element, shape: Sequence[Dim]) -> Input:
        """A stored tensor, with any extents that have the same product."""
        if (key := (source, tuple(shape))) not in self.arrays:
            extents, position = tuple(map(self.extent, shape)), len(self.arrays)
            self.arrays[key] = Input(f"in{position}", element, FULL[element], extents, position)
        return self.arrays[key]

    def weights(self, values: Values, within: Range | None = None) -> Input:
        array = self.array(Blob.of(values), Element(values.dtype.name), values.shape)
        array.range = within or array.range
        return array

    def stored(self, tensor: SSAValue, point: Point) -> Expr:
        """An element of a stored tensor. Leading indices that came from one row number go back to being it."""
        if tensor in self.kept:
            return self.kept[tensor].at(*point)
        shape, element = shape_of(tensor), type_of(tensor).element
        if (row := self._rows.get((point[:-1], shape[:-1]))) is not None:
            shape, point = (dims.product(shape[:-1]), shape[-1]), (row, point[-1])
        return load(self.array(tensor, element, shape or [1]), point or [ZERO])

    def unravelled(self, row: Expr, shape: Shape) -> Point:
        """The indices of the element that has this place in row-major order."""
        point, rest = list[Expr](), row
        for extent in map(self.extent, reversed(shape[1:])):
            point.insert(0, apply("mod", rest, extent))
            rest = floordiv(rest, extent)
        indices = simplest((rest, *point), shape) if shape else ()
        if len(shape) > 1:
            self._rows[indices, shape] = row
        return indices

    def stage(
        self, label: str, axes: Mapping[str, Dim], value: Callable[..., Expr], element: Element | None = None
    ) -> Stage:
        """`value` takes an index for each axis. The last stage is the kernel's result."""
        extents = [*map(self.extent, axes.values())]
        indices = new_axes([*axes], extents)
        stage = new_stage(label, indices, value(*simplest(indices, [*axes.values()])), extents, element)
        self._pipeline.steps.append(stage)
        return stage

    def schedule(self, stage: Stage) -> Directives:
        return Directives(stage, self._pipeline.directives)

    @property
    def identity(self) -> object:
        """Equal for two kernels only if they do the same with their arguments."""
        stages, places = self._pipeline.stages, dict[Expr, int]()
        parts: list[object] = [*map(_parameter, (*self.arrays.values(), *stages)), *self._pipeline.directives]
        parts += self.is_unfused, *(array.range for array in self.arrays.values())
        for expr in postorder(stage.definitions[0].value for stage in stages):
            places[expr], data = len(places), expr.data.label if isinstance(expr.data, Name) else repr(expr.data)
            parts.append((expr.op, expr.type, data, *(places[arg] for arg in expr.args)))
        return *parts, *(places[stage.definitions[0].value] for stage in stages), len(self.numbers), len(self.sizes)

    def module(self, name: str) -> ModuleOp:
        """It takes the `arrays`, the `numbers` and then the `sizes`."""
        pipeline, arrays = self._pipeline, [*self.arrays.values()]
        out, is_scheduled = pipeline.stages[-1], bool(pipeline.directives)
        out.exported, pipeline.outputs = True, [out]
        pipeline.arguments = [*arrays, *self.numbers.values(), *self.sizes.values()]
        for dim, size in self.sizes.items():
            pipeline.directives.append(Directive("", 0, "estimate", (size.data.label, str(self.likely(dim)))))
        signature = Signature(
            name,
            (*map(_parameter, arrays), *(Parameter(number.data.label, I64) for number in self.numbers.values())),
            (_parameter(out),),
            tuple(size.data.label for size in self.sizes.values()),
        )
        types = [ArrayType.of(array.element, len(array.extents or ())) for array in (*arrays, out)]
        inputs = [*types[:-1], *[i64] * (len(self.numbers) + len(self.sizes))]
        module = ModuleOp([func.FuncOp(name, (inputs, types[-1:]))], sym_name=StringAttr(name))
        facts.put(module, facts.LEVEL, "image")
        facts.put(module, facts.SIGNATURE, signature.to_data())
        if is_scheduled:
            facts.put(module, facts.FINAL, True)
        if self.is_unfused:
            facts.put(module, facts.STRICT_FP, True)
        write_pipeline(module, pipeline)
        return module


def _parameter(array: Input | Stage) -> Parameter:
    extents: list[Extent] = [each.data if each.is_constant else each.data.label for each in array.extents or ()]
    return Parameter(array.label, array.element, tuple(extents), dense=True)
