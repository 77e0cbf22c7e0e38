"""One definition's loops together with those of its generators, as the directives arrange them all."""

from collections.abc import Collection, Iterator, Sequence

from lamina.analysis.expr import ZERO, Expr, load, reductions_in
from lamina.analysis.ranges import FULL
from lamina.analysis.schedule.loop_directives import LOOP_DIRECTIVES
from lamina.analysis.schedule.loops import Fusion, Kind, Loop, Nest, Sizing
from lamina.analysis.stages import Definition, Stage, new_stage
from lamina.dialects.directives import Directive
from lamina.dialects.directives import Kind as Argument
from lamina.dialects.labels import distinct
from lamina.scalars import MAX_EXTENT
from lamina.target import Device

_MARKS = {
    Kind.parallel: "parallel",
    Kind.unrolled: "unroll",
    Kind.vectorized: "vectorize",
    Kind.block: "gpu_blocks",
    Kind.thread: "gpu_threads",
}
_SPLITS = {Sizing.fixed: "split", Sizing.even: "split_evenly", Sizing.tasks: "distribute"}


class GeneratorNest:
    """The directives are replayed on a stand-in: an update that counts, with a loop for each generator's too."""

    def __init__(self, stage: Stage, number: int, device: Device | None) -> None:
        definition, generators = stage.definitions[number], dict[str, Expr]()
        for reduce in reversed(reductions_in(definition.exprs)):
            generators |= {loop.data.label: loop for loop in reduce.args[2:] if loop.data.label not in generators}
        stand_in = new_stage(stage.label, definition.loops, ZERO)
        stand_in.range = FULL[stand_in.element]
        loops, counted = (*definition.loops, *generators.values()), load(stand_in, definition.loops) + 1
        stand_in.definitions = [Definition(loops, definition.loops, counted)] * (number + 1)
        self.nest, self.depth = Nest.plain(stand_in, number, device), len(definition.loops)
        self.names = dict(zip(generators, (root.name for root in self.nest.roots[self.depth :]), strict=True))
        self.lanes: list[Directive] = []  # those that vectorize a generator, which the lowering does
        self.is_reordered = False

    def is_generator(self, loop: Loop) -> bool:
        return min(loop.axes) >= self.depth

    def names_generator(self, names: Sequence[str]) -> bool:
        return any((loop := self.nest.find(name)) and self.is_generator(loop) for name in names)

    def apply(self, directive: Directive) -> None:
        if self.names_generator(names := directive.names(Argument.loop)):
            if directive.name == "vectorize":
                rounds = self.nest.most_rounds(next(loop for loop in self.nest.order if loop.name == names[0]))
                self.lanes.append(directive._replace(args=(*directive.args, *([rounds] if rounds else ()))[:2]))
                return
            if directive.name in ("fuse", "split_evenly"):
                help = "they take `split`, `tile`, `reorder`, `unroll`, `vectorize` and `rfactor`"
                raise directive.error(f"`{directive.name}` does not apply to a generator's loops", help)
            if directive.name == "unroll" and len(directive.args) > 1:  # the inner piece may live on, under its name
                inner = distinct(f"{names[0]}_unrolled", [loop.name for loop in self.nest.order])
                self.apply(directive._replace(name="split", args=(names[0], names[0], inner, directive.args[1])))
                directive = directive._replace(args=(inner,))
            self.is_reordered |= directive.name in ("reorder", "tile")
        LOOP_DIRECTIVES[directive.name](self.nest, directive, *directive.args)

    def spelled(self, model: Directive, loops: Sequence[Loop], marked: Collection[Loop]) -> Iterator[Directive]:
        """Directives that make the definition's own loops, put `loops` in their order, and give some their kinds."""
        nest = self.nest

        def directive(name: str, *args: str | int, loop: Loop | None = None) -> Directive:
            cause = nest.causes.get(loop, model) if loop else model
            return model._replace(name=name, args=args, place=cause.place)

        for fate in dict.fromkeys(fate for loop, fate in nest.fates.items() if not self.is_generator(loop)):
            if isinstance(fate, Fusion):
                yield directive("fuse", fate.inner.name, fate.outer.name, fate.fused.name)
            elif fate.sizing is not Sizing.tasks:
                yield directive(_SPLITS[fate.sizing], fate.whole.name, fate.outer.name, fate.inner.name, fate.factor)
            elif fate.outer in marked:
                yield directive("distribute", fate.whole.name, fate.outer.name, fate.inner.name)
            else:
                yield directive("split", fate.whole.name, fate.outer.name, fate.inner.name, MAX_EXTENT)
        if nest.is_atomic:
            yield directive("atomic")
        if loops:
            yield directive("reorder", *(loop.name for loop in reversed(loops)))
        for loop in (loop for loop in loops if loop in marked and nest.kind(loop) in _MARKS):
            yield directive(_MARKS[nest.kind(loop)], loop.name, loop=loop)
