"""An `image`-level function as the analyses see it: stages whose definitions are expressions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Operation

from lamina.analysis.algebra import clamp, maximum, replace, rewrite
from lamina.analysis.expr import ZERO, Array, Expr, Name, arrays_in, const, index, load, loads_in
from lamina.analysis.ranges import FULL, narrowest
from lamina.dialects.directives import Directive
from lamina.dialects.labels import default_axes
from lamina.scalars import I64, Element
from lamina.target import Device, Target


@dataclass(eq=False)
class Grid(Array):
    """An array of the `image` level. An empty axis still has an element 0, so that a clamped read is always safe."""

    extents: tuple[Expr, ...] | None  # None: it exists at every integer point


@dataclass(eq=False)
class Input(Grid):
    position: int
    is_dense: bool = False


@dataclass(eq=False)
class Table(Grid):
    values: DenseIntOrFPElementsAttr

    def element_at(self, indices: tuple[int, ...]) -> float | None:
        values = np.frombuffer(self.values.data.data, self.element.dtype).reshape(self.values.get_shape())
        return values[indices].item() if all(0 <= i < n for i, n in zip(indices, values.shape, strict=True)) else None


@dataclass(eq=False)
class Weights(Grid):
    blob: str


@dataclass(eq=False)
class Launch(Grid):
    """A kernel's result. It and the kernel's arrays are dense, and computed whole."""

    kernel: str
    arrays: list[Grid]
    numbers: list[Expr]


@dataclass(eq=False)
class Definition:
    """For each point of the loops, outermost first, stores the value at the indices."""

    loops: tuple[Expr, ...]
    indices: tuple[Expr, ...]
    value: Expr
    op: Operation | None = None  # the one that it was read from

    @property
    def exprs(self) -> list[Expr]:
        return [*self.loops, *self.indices, self.value]

    @property
    def loads(self) -> list[Expr]:
        return loads_in(self.exprs)

    def with_exprs(self, exprs: Sequence[Expr]) -> Definition:
        depth = len(self.loops)
        return Definition(tuple(exprs[:depth]), tuple(exprs[depth:-1]), exprs[-1], self.op)

    def over(self, loop: int, lo: Expr, hi: Expr) -> Definition:
        """The same definition with one loop running over `lo..hi`, simplified for that."""
        old = self.loops[loop]
        return self.with_exprs(replace(self.exprs, {old: index(Name(old.data.label), lo, hi)}))


@dataclass(eq=False)
class Stage(Grid):
    """A first definition, whose loops are its axes, and then any updates."""

    definitions: list[Definition]
    exported: bool = False  # an output or a carried array, which is computed whole into storage that is not its own

    @property
    def axes(self) -> tuple[Expr, ...]:
        return self.definitions[0].loops

    @property
    def axis_names(self) -> list[str]:
        return [axis.data.label for axis in self.axes]

    def at(self, point: Sequence[Expr]) -> Expr:
        """What its first definition gives there."""
        return replace([self.definitions[0].value], dict(zip(self.axes, point, strict=True)))[0]

    @property
    def reads(self) -> frozenset[Array]:
        exprs = (*(self.extents or ()), *(expr for definition in self.definitions for expr in definition.exprs))
        return arrays_in(exprs) - {self}

    @property
    def bounds(self) -> list[Expr]:
        """What must be known before its loops can start."""
        return [*(self.extents or ()), *(loop for definition in self.definitions for loop in definition.loops)]

    @property
    def is_whole(self) -> bool:
        """Whether it is computed over all its extents, whatever is read of it."""
        return self.exported or len(self.definitions) > 1

    @property
    def stored_as(self) -> Element:
        return narrowest(self.range) if self.element.is_integer and not self.exported else self.element


@dataclass(eq=False)
class Check:
    condition: Expr
    error: int


@dataclass(eq=False)
class Carried:
    """An array that a `repeat` carries: as it enters, as a round sees it, as a round leaves it, and at the end."""

    initial: Stage
    current: Grid
    next: Stage
    final: Grid


@dataclass(eq=False)
class Repeat:
    round: Expr
    count: Expr
    condition: Expr
    carried: list[Carried]
    steps: list[Step]
    next_condition: Expr


Step = Stage | Check | Repeat | Launch


@dataclass(eq=False)
class Pipeline:
    arguments: list[Input | Expr | None]  # None: an array that nothing reads
    target: Target | None
    steps: list[Step] = field(default_factory=list[Step])
    outputs: list[Stage] = field(default_factory=list[Stage])
    typical: dict[Expr, Expr] = field(default_factory=dict[Expr, Expr])  # a likely value for each scalar parameter
    sizes: list[Expr] = field(default_factory=list[Expr])
    estimates: dict[Expr, Expr] = field(default_factory=dict[Expr, Expr])  # of sizes, and parameters that are sizes
    directives: list[Directive] = field(default_factory=list[Directive])
    held: set[str] = field(default_factory=set[str])  # the labels of the stages that a rewrite must leave as they are
    strict: bool = False  # whether float arithmetic keeps its order

    @property
    def device(self) -> Device | None:
        return self.target.device if self.target else None

    @property
    def needed(self) -> set[Array]:
        """The arrays that some output or check depends on."""
        needed: set[Array] = set()
        for step, _ in reversed(list(walk(self.steps))):
            if not isinstance(step, Stage):
                needed.update(arrays_in(control_of(step)))
            elif step.exported or step in needed:
                needed.update([step], step.reads)
        return needed

    @property
    def contents(self) -> list[object]:
        """A snapshot, which equals a later one only if no step has changed."""

        def parts(step: Step) -> object:
            if isinstance(step, Stage):
                definitions = [definition.exprs for definition in step.definitions]
                return step.label, step.element, step.range, step.extents, definitions
            carried = step.carried if isinstance(step, Repeat) else ()
            return control_of(step), [[*vars(each).values()] for each in carried]

        return [*self.outputs, *((step, id(steps), parts(step)) for step, steps in walk(self.steps))]

    @property
    def mentioned(self) -> set[str]:
        """The labels of the stages that the schedule has stored."""
        directives = (each for each in self.directives if each.name not in ("compute_inline", "estimate"))
        return {label for each in directives for label in (each.stage, each.host) if label}

    @property
    def stages(self) -> list[Stage]:
        return [step for step, _ in walk(self.steps) if isinstance(step, Stage)]


def walk(steps: list[Step]) -> Iterator[tuple[Step, list[Step]]]:
    """Each step in order, with the list that holds it. A `repeat` comes after its own steps."""
    for step in list(steps):
        if isinstance(step, Repeat):
            yield from walk(step.steps)
        yield step, steps


def control_of(step: Check | Repeat | Launch) -> list[Expr]:
    """The scalars that a step other than a stage evaluates. A kernel's first element of each array stands for all."""
    if isinstance(step, Launch):
        firsts = (load(array, [ZERO] * len(array.extents or ())) for array in step.arrays)
        return [*step.numbers, *(step.extents or ()), *firsts]
    return [step.condition] if isinstance(step, Check) else [step.condition, step.next_condition, step.count]


def last(extent: Expr) -> Expr:
    return maximum(extent - 1, 0)


def new_axes(labels: Sequence[str], extents: Sequence[Expr] | None) -> tuple[Expr, ...]:
    if extents is None:
        return tuple(index(label, const(FULL[I64].lo), const(FULL[I64].hi)) for label in labels)
    return tuple(index(label, ZERO, last(extent)) for label, extent in zip(labels, extents, strict=True))


def new_stage(
    label: str, axes: Sequence[Expr], value: Expr, extents: Sequence[Expr] | None = None, element: Element | None = None
) -> Stage:
    definition = Definition(tuple(axes), tuple(axes), value)
    bounds = None if extents is None and axes else tuple(extents or ())
    return Stage(label, element or value.type, value.range, bounds, [definition])


def copy_of(array: Grid, label: str) -> Stage:
    names = array.axis_names if isinstance(array, Stage) else default_axes(len(array.extents or ()))
    axes = new_axes(names, array.extents)
    return new_stage(label, axes, load(array, axes), array.extents, array.element)


def is_pure_load(expr: Expr) -> bool:
    """Whether it loads from a stage that could as well be inlined."""
    return expr.op == "load" and isinstance(expr.data, Stage) and not expr.data.is_whole


def looked_up(expr: Expr) -> Expr:
    """The stage's own expression, if it is such a load."""
    return expr.data.at(expr.args) if is_pure_load(expr) else expr


def nearest_inside(array: Array, indices: Sequence[Expr]) -> tuple[Expr, ...]:
    """The nearest point inside the array's extents, if it has any."""
    if not isinstance(array, Grid) or array.extents is None:
        return tuple(indices)
    return tuple(clamp(i, 0, last(extent)) for i, extent in zip(indices, array.extents, strict=True))


def safe_load(array: Array, indices: Sequence[Expr]) -> Expr:
    return load(array, nearest_inside(array, indices))


def reclamped(value: Expr) -> Expr:
    """The value with every load made safe again, for use beyond the points at which it was known to be."""
    return rewrite([value], lambda expr: safe_load(expr.data, expr.args) if expr.op == "load" else expr)[0]


def row_counter() -> Expr:
    """The counter of a fused loop over rows, which starts before the first row by a distance that is not yet known."""
    return index("row", const(-(2**40)), const(2**40))


def treats_channels_alike(definition: Definition, column: int) -> bool:
    """Whether each load that moves with the column loop has the last loop, the channel, as its last index."""
    x, c = definition.loops[column], definition.loops[-1]
    reads = [read for read in definition.loads if any(x in i.free and not i.arrays for i in read.args)]
    return all(read.args[-1] is c for read in reads)
