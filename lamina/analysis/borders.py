"""What a read beyond an array's border is, as an expression; and how to find such reads again."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from lamina.analysis.algebra import all_of, apply, replace, select
from lamina.analysis.expr import Expr, divisor_of, load, loads_in, postorder
from lamina.analysis.stages import Definition, Grid, Stage, nearest_inside, new_axes, new_stage
from lamina.dialects.image import Border
from lamina.dialects.labels import default_axes


class Extended(NamedTuple):
    array: Grid
    border: Border
    fill: Expr | None

    def copy(self, label: str, rank: int) -> Stage:
        """A stage that has its value at every point."""
        axes = new_axes(default_axes(rank), None)
        return new_stage(label, axes, with_border(self.array, axes, self.border, self.fill))


def bordered_reads(definition: Definition) -> dict[Extended, dict[Expr, list[Expr]]]:
    """Each read that may leave its array, with the position that it asks for."""
    found: dict[Extended, dict[Expr, list[Expr]]] = defaultdict(dict)

    def operands(expr: Expr) -> Sequence[Expr]:
        read, fill = expr.args[1:] if expr.op == "select" else (expr, None)
        if read.op == "load" and isinstance(array := read.data, Grid) and array.extents and not (fill and fill.free):
            position = [_unclamped(index) for index in read.args]
            if position != list(read.args) and all(map(_is_followed, position)) and not (fill and fill.arrays):
                borders = [Border.constant] if fill else [border for border in Border if border is not Border.constant]
                if border := next((b for b in borders if with_border(array, position, b, fill) is expr), None):
                    found[Extended(array, border, fill)][expr] = position
                    return ()
        return expr.args if expr.arrays else ()

    list(postorder([definition.value], operands))
    return found


def unbordered_loads(definition: Definition) -> list[Expr]:
    """Its loads, each at the position that it asks for, which may be outside the array."""
    bordered = bordered_reads(definition).items()
    asked = {read: load(source.array, place) for source, reads in bordered for read, place in reads.items()}
    return loads_in(replace(definition.exprs, asked))


def _is_followed(position: Expr) -> bool:
    """Whether bounds inference can follow it without its clamp, as it cannot a product of counters or a float."""
    return not position.arrays and all(
        e.op in ("index", "sum") or bool(divisor_of(e))
        for e in postorder([position], lambda e: e.args if e.free and e.op != "index" else ())
        if e.free
    )


def _unclamped(index: Expr) -> Expr:
    while index.op in ("min", "max", "select") and index.free:
        index = index.args[1] if index.op == "select" else next(arg for arg in index.args if arg.free)
    return index


def inside(indices: Sequence[Expr], extents: Sequence[Expr]) -> Expr:
    return all_of(
        test for i, extent in zip(indices, extents, strict=True) for test in (apply("le", 0, i), apply("lt", i, extent))
    )


def folded_back(i: Expr, extent: Expr, border: Border) -> Expr:
    """Where a mirrored, reflected or wrapped border finds index `i`. Borders are partitioned away by its `select`."""
    if border is Border.wrap:
        far = apply("mod", i, extent)
    else:
        turn = 2 * extent - (2 if border is Border.mirror else 1)
        phase = apply("mod", i, turn if border is Border.mirror else 2 * extent)
        far = apply("min", phase, turn - phase)
    return select(inside([i], [extent]), i, far)


def bordered_place(array: Grid, indices: Sequence[Expr], border: Border) -> tuple[Expr, ...]:
    if border not in (Border.clamp, Border.constant):
        indices = [folded_back(i, extent, border) for i, extent in zip(indices, array.extents or (), strict=True)]
    return nearest_inside(array, indices)


def with_border(array: Grid, indices: Sequence[Expr], border: Border, fill: Expr | None = None) -> Expr:
    """The value at any point."""
    value = load(array, bordered_place(array, indices, border))
    return value if fill is None else select(inside(indices, array.extents or ()), value, fill)
