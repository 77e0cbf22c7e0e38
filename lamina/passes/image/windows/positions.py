"""Finds the position, such as `x + j`, through which alone a value depends on a point and a window's offset."""

from dataclasses import dataclass

from lamina.analysis.algebra import replace
from lamina.analysis.expr import Expr, linear, load, postorder, terms_of
from lamina.analysis.stages import new_axes, new_stage, reclamped
from lamina.passes.image.outlining import Site


@dataclass(frozen=True)
class Sliding:
    """A value that is `function` of `axis`, at the position `base + sign * offset`."""

    site: Site
    offset: Expr
    base: Expr
    sign: int
    point: Expr  # the site's loop that moves the window
    axis: Expr
    function: Expr

    @property
    def stride(self) -> int | None:
        """How far the window moves from one point to the next, if that is constant."""
        slope = terms_of(self.base)[0].get(self.point, 0)
        return None if self.point in (self.base - slope * self.point).free else abs(slope)

    def shifted(self, offset: Expr) -> Expr:
        """The function at an offset from the axis."""
        return replace([self.function], {self.axis: self.axis + self.sign * offset})[0]

    def stored(self, function: Expr, suffix: str) -> tuple[Site, Expr]:
        """A new stage that holds a function of the axis, and the load of it at the position."""
        site, others = self.site, function.free - self.site.rounds - {self.axis}
        indices = site.indices_of(linear((i, 1) for i in (*others, self.point)))
        axes = [self.axis if i is self.point else new_axes([i.data.label], None)[0] for i in indices]
        renaming = {i: axis for i, axis in zip(indices, axes, strict=True) if i is not self.point}
        stage = new_stage(f"{site.label}.{suffix}", axes, reclamped(replace([function], renaming)[0]))
        position = self.base + self.sign * self.offset
        return site.insert(stage), load(stage, [position if i is self.point else i for i in indices])


def sliding(value: Expr, offset: Expr, site: Site) -> Sliding | None:
    """None unless one of the site's loops moves the window, and the value depends on that loop in no other way."""
    for position in [*(e for e in postorder([value]) if e.op == "sum" and offset in e.args), offset]:
        terms, _ = terms_of(position)
        sign, base = terms.pop(offset), linear(terms.items())
        points = (base.free | offset.free) - site.rounds - {offset}
        if abs(sign) == 1 and offset not in base.free and len(points) == 1 and points <= set(site.loops):
            (point,) = points
            (axis,) = new_axes([point.data.label], None)
            (function,) = replace([value], {offset: sign * (axis - base)})
            if point not in function.free and axis in function.free:
                return Sliding(site, offset, base, sign, point, axis, function)
    return None
