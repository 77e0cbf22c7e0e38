"""Turns accumulations that depend on one small integer into a count of that integer's values."""

from lamina.analysis.algebra import replace
from lamina.analysis.cost import arithmetic, rounds
from lamina.analysis.expr import ZERO, Array, Expr, const, load
from lamina.analysis.keys import deciding_keys, entries
from lamina.analysis.ranges import FULL
from lamina.analysis.stages import (
    Definition,
    Pipeline,
    Repeat,
    Stage,
    Step,
    new_axes,
    new_stage,
    reclamped,
    safe_load,
    walk,
)
from lamina.analysis.typical import typical_definitions
from lamina.analysis.updates import accumulation
from lamina.passes.image.inline import expanded
from lamina.passes.image.rewriting import PipelinePass
from lamina.scalars import I64

_MAX_KEYS = 256
_LOOKUP = 16  # in instructions: a stage that costs no more is looked through


class CountKeysPass(PipelinePass):
    """f[i(k)] += t(k) for each point -> counts[k] += 1 for each point; f[i(k)] += t(k) * counts[k] for each k.

    It pays inside a `repeat` whose rounds change `i` and `t` but not `k`, for then the count is made once.
    """

    name = "image-count-keys"

    def rewrite(self, pipeline: Pipeline) -> None:
        typical = typical_definitions(pipeline)
        for repeat, outside in walk(pipeline.steps):
            if not isinstance(repeat, Repeat):
                continue
            counter = _Counter(repeat, outside)
            for stage in (step for step in repeat.steps if isinstance(step, Stage)):
                for number, update in enumerate(stage.definitions[1:], 1):
                    if any(rounds(loop) > _MAX_KEYS for loop in typical[update].loops):
                        stage.definitions[number] = counter.rewritten(stage, update) or update


class _Counter:
    def __init__(self, repeat: Repeat, outside: list[Step]) -> None:
        self.repeat, self.outside = repeat, outside
        self.changing = {*repeat.steps, *(carried.current for carried in repeat.carried)}
        self.changing |= {c.final for step in repeat.steps if isinstance(step, Repeat) for c in step.carried}
        self.counts: list[tuple[Definition, Stage]] = []

    def is_steady(self, expr: Expr) -> bool:
        return self.repeat.round not in expr.free and expr.arrays.isdisjoint(self.changing)

    def rewritten(self, stage: Stage, update: Definition) -> Definition | None:
        found = accumulation(stage, update)
        if not found or found[0] != "sum" or any(end.free or end.arrays for loop in update.loops for end in loop.args):
            return None
        parts = [*update.indices, found[1]]
        parts = expanded(parts, {array for part in parts for array in part.arrays if _is_lookup(array)})
        keys = deciding_keys(parts, frozenset([self.repeat.round]), stage)
        varying = [keys[part] for part in parts if part in keys]
        shared = frozenset[Expr].intersection(*varying) if varying else frozenset[Expr]()
        if not (steady := [key for key in shared if entries(key) <= _MAX_KEYS and self.is_steady(key)]):
            return None
        key = min(steady, key=lambda k: (k.height, k.key))
        counts = self.counts_of(stage.label, Definition(update.loops, (), key))
        *indices, term = map(reclamped, replace(parts, {key: counts.axes[0] + key.range.lo}))
        old = safe_load(stage, indices)
        return Definition(counts.axes, old.args, old + term * load(counts, counts.axes))

    def counts_of(self, label: str, keys: Definition) -> Stage:
        """A histogram of the definition's values, ahead of the `repeat`. Updates with the same keys share one."""
        for known, counts in self.counts:
            same_loops = [loop.args for loop in known.loops] == [loop.args for loop in keys.loops]
            if same_loops and replace([known.value], dict(zip(known.loops, keys.loops, strict=True))) == [keys.value]:
                return counts
        extents, slot = [const(entries(keys.value))], keys.value - keys.value.range.lo
        counts = new_stage(f"{label}.counts", new_axes(["key"], extents), ZERO, extents)
        counts.range = FULL[I64]
        counts.definitions.append(Definition(keys.loops, (slot,), load(counts, [slot]) + 1))
        self.outside.insert(self.outside.index(self.repeat), counts)
        self.counts.append((keys, counts))
        return counts


def _is_lookup(array: Array) -> bool:
    if not isinstance(array, Stage) or array.is_whole or len(array.axes) < 2:
        return False
    return arithmetic([array.definitions[0].value], frozenset(array.axes)) <= _LOOKUP
