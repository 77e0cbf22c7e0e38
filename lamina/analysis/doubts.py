"""Which reads and stores might fall outside their arrays, as conditions on the sizes alone."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from xdsl.ir import Block, Operation

from lamina.analysis.algebra import any_of, apply, replace, rewrite
from lamina.analysis.bounds import Box, Interval, interval, restricted, union
from lamina.analysis.expr import FALSE, TRUE, ZERO, Expr, postorder, symbol
from lamina.analysis.ranges import Range
from lamina.analysis.reader import Reader
from lamina.analysis.stages import Grid, Stage
from lamina.dialects import hpvm, image
from lamina.scalars import BOOL

_Access = image.ReadOp | image.StoreOp


class Doubts:
    """Bounds inference over the ops, rather than the simplified stages: `0 * img[x + 1]` still reads."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._at: dict[Operation, Expr] = {}
        self._by_error: dict[int, list[Expr]] = defaultdict(list)
        self._needs: dict[Grid, list[tuple[Box, frozenset[Expr]]]] = defaultdict(list)
        self.positive: dict[Stage, frozenset[Expr]] = {}  # extents that are not zero wherever the stage is needed
        self._visit_steps(reader.function.body.block)

    def at(self, access: _Access) -> Expr:
        """A condition that holds whenever the access is needed at a point where it fails."""
        return self._at.get(access, FALSE)

    def about(self, errors: Iterable[int]) -> Expr:
        """A condition that holds whenever one of the errors occurs."""
        return any_of(doubt for error in sorted(errors) for doubt in dict.fromkeys(self._by_error.get(error, [TRUE])))

    def array_of(self, access: _Access) -> Grid:
        if isinstance(access, image.ReadOp):
            return self._reader.arrays[access.array]
        assert access.parent
        return self._reader.arrays[access.parent.args[0]]

    def _visit_steps(self, block: Block) -> None:
        for op in reversed(block.ops):
            stage = self._reader.made.get(op)
            if isinstance(op, image.StageOp) and isinstance(stage, Stage):
                self._visit_stage(stage, op)
            elif isinstance(op, hpvm.RepeatOp) or op is block.last_op:
                if op.regions:
                    self._visit_steps(op.regions[0].block)
                for array in (self._reader.arrays[value] for value in op.operands if value in self._reader.arrays):
                    self._need_whole(array)
            else:
                self._visit(op, (), (), frozenset())

    def _need_whole(self, array: Grid) -> None:
        extents = array.extents or ()
        self._needs[array].append((tuple(Interval(ZERO, extent - 1) for extent in extents), frozenset(extents)))

    def _visit_stage(self, stage: Stage, op: image.StageOp) -> None:
        if len(stage.definitions) > 1:
            self._needs[stage].clear()
            self._need_whole(stage)
        if needs := self._needs[stage]:
            boxes, positives = zip(*needs, strict=True)
            box = tuple(union(bounds) for bounds in zip(*boxes, strict=True))
            self.positive[stage] = frozenset[Expr].intersection(*positives) | frozenset(stage.extents or ())
            self._visit(op, stage.axes, box, self.positive[stage])

    def _visit(self, op: Operation, axes: Sequence[Expr], box: Box, positive: frozenset[Expr]) -> None:
        """`positive` holds extents that are not zero wherever the op is needed."""
        accesses = [inner for inner in op.walk() if isinstance(inner, _Access)]
        for access in accesses:
            array, indices = self.array_of(access), [self._reader.values[i] for i in access.indices]
            known = positive | _counts(indices)
            if isinstance(access, image.ReadOp) and isinstance(array, Stage):
                found = restricted(self._reader.locate(access), axes, box)
                self._needs[array].append((tuple(map(interval, found)), known))
            if access.error is not None and array.extents is not None:
                if isinstance(access, image.ReadOp) and access.border:
                    doubt = any_of(apply("eq", n, 0) for n in array.extents if not _is_positive(n, known))
                else:
                    doubt = any_of(map(_outside, restricted(indices, axes, box), array.extents))
                self._at[access] = TRUE if doubt.free or doubt.arrays else doubt
                self._by_error[access.error.value.data].append(self._at[access])


def _outside(i: Expr, extent: Expr) -> Expr:
    bounds = interval(i)
    below = FALSE if apply("lt", i, 0) is FALSE else apply("lt", bounds.lo, 0)
    return apply("or", below, FALSE if apply("le", extent, i) is FALSE else apply("le", extent, bounds.hi))


def _counts(indices: Sequence[Expr]) -> frozenset[Expr]:
    """The `n` of each `range(n)` that the indices run over."""
    return frozenset(e.args[1] + 1 for e in postorder(indices) if e.op == "index" and e.args[0] is ZERO)


def _is_positive(extent: Expr, positive: frozenset[Expr]) -> bool:
    """It is if, were it zero, one of those known to be positive would not be."""
    return extent in positive or any(n.range.hi <= 0 for n in replace(list(positive), {extent: ZERO}))


def positive_stand_ins(extents: Iterable[Expr]) -> dict[Expr, Expr]:
    """For each that is just a size, a symbol that cannot be zero."""
    return {
        n: symbol(n.data.label, n.type, Range(1, n.range.hi)) for n in extents if n.op == "symbol" and n.range.hi > 1
    }


def given_positive(exprs: Sequence[Expr], extents: Iterable[Expr]) -> list[Expr]:
    """The expressions, less their tests of whether those extents are zero."""
    stand_ins = positive_stand_ins(extents)

    def rule(expr: Expr) -> Expr:
        if (
            expr.type is BOOL
            and not expr.free
            and not expr.arrays
            and (known := replace([expr], stand_ins)[0]).is_constant
        ):
            return known
        return expr

    return rewrite(exprs, rule)
