"""Sets of distances between the rounds in which two accesses meet."""

from collections.abc import Mapping
from functools import cache, cached_property, lru_cache

import islpy as isl

from lamina.analysis.affine.relations import Relation, budget

Bounds = tuple[int | None, int | None]  # the least and the greatest, where there is one
ZERO, POSITIVE, NEGATIVE = (0, 0), (1, None), (None, -1)


class Distances:
    """Vectors of differences of counters, at any values of the symbols."""

    def __init__(self, vectors: isl.Set) -> None:
        self._vectors = vectors
        self._answers: dict[tuple[tuple[int, Bounds], ...], bool] = {}

    def may_be(self, box: Mapping[int, Bounds]) -> bool:
        """Whether some vector lies within these bounds, which are by depth."""
        if (key := tuple(box.items())) not in self._answers:
            try:
                with budget():
                    self._answers[key] = not self._within(box).is_empty()
            except isl.Error:
                self._answers[key] = True
        return self._answers[key]

    def within(self, box: Mapping[int, Bounds]) -> "Distances":
        return Distances(self._within(box))

    def _within(self, box: Mapping[int, Bounds]) -> isl.Set:
        vectors = self._vectors
        for depth, (least, greatest) in box.items():
            if least is not None:
                vectors = vectors.lower_bound_val(isl.dim_type.set, depth, isl.Val(str(least)))
            if greatest is not None:
                vectors = vectors.upper_bound_val(isl.dim_type.set, depth, isl.Val(str(greatest)))
        return vectors

    @cached_property
    def bounds(self) -> tuple[Bounds, ...]:
        depths = range(self._vectors.dim(isl.dim_type.set))
        try:
            with budget():
                ends = [(self._vectors.dim_min_val(k), self._vectors.dim_max_val(k)) for k in depths]
        except isl.Error:
            return tuple((None, None) for _ in depths)
        return tuple((number(least), number(greatest)) for least, greatest in ends)

    def __str__(self) -> str:
        return f"({', '.join(_describe(*bounds) for bounds in self.bounds)})"


def number(value: isl.Val) -> int | None:
    return int(str(value)) if value.is_int() else None


def _describe(least: int | None, greatest: int | None) -> str:
    if least is None:
        return "any" if greatest is None else f"<= {greatest}"
    return f">= {least}" if greatest is None else str(least) if least == greatest else f"{least}..{greatest}"


@cache
def _forward(carriers: tuple[bool, ...], or_zero: bool) -> isl.Set:
    """The vectors whose first distance other than zero is positive, and is in a loop that may carry one."""
    names = [f"d{depth}" for depth in range(len(carriers))]
    zeros = [f"{name} = 0" for name in names]
    cases = [[*zeros[:depth], f"{names[depth]} > 0"] for depth, carries in enumerate(carriers) if carries]
    formula = " or ".join(f"({' and '.join(case)})" for case in [*cases, [*zeros, "0 = 0" if or_zero else "0 = 1"]])
    return isl.Set(f"{{ [{', '.join(names)}] : {formula} }}").coalesce()


@lru_cache(maxsize=1 << 14)
def distances_of(relation: Relation | None, rank: int, order: tuple[tuple[bool, ...], bool] | None = None) -> Distances:
    """From a relation's first `rank` inputs to its outputs; all vectors if there is none, or isl finds it too hard.

    An `order` has the arguments of `_forward`, and keeps only those vectors.
    """
    ordered = _forward(*order) if order else isl.Set.universe(isl.Space.set_alloc(isl.DEFAULT_CONTEXT, 0, rank))
    if relation is None:
        return Distances(ordered)
    try:
        with budget():
            pairs = relation.map()
            for side in (isl.dim_type.in_, isl.dim_type.out):
                pairs = pairs.project_out(side, rank, pairs.dim(side) - rank)
            return Distances(pairs.deltas().project_out_all_params().intersect(ordered))
    except isl.Error:
        return Distances(ordered)
