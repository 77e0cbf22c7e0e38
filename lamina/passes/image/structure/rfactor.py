"""`rfactor`: gives each round of a loop its own partial result, so that the rounds no longer depend on each other."""

from collections.abc import Sequence

from lamina.analysis.algebra import apply, maximum, reduction, replace, select
from lamina.analysis.bounds import Interval
from lamina.analysis.expr import ZERO, Expr, index, load, postorder
from lamina.analysis.ranges import FULL
from lamina.analysis.reductions import COMBINERS, neutral
from lamina.analysis.schedule.loop_directives import loop_directives
from lamina.analysis.schedule.loops import Nest
from lamina.analysis.schedule.replay import check_definition
from lamina.analysis.stages import Definition, Pipeline, Stage, new_axes, new_stage, reclamped
from lamina.analysis.updates import accumulation
from lamina.dialects.directives import Directive, Kind, made_label
from lamina.errors import Error
from lamina.passes.image.outlining import Site, every_site
from lamina.passes.image.rewriting import DirectivePass
from lamina.passes.image.structure import pieces
from lamina.scalars import MAX_EXTENT
from lamina.wording import each_of

_STRICT = "strict float arithmetic keeps the order of its terms"


class RfactorPass(DirectivePass):
    """`f.rfactor(r, u)` makes the stage `f.parts`, with a new first axis `u` for `r`, and leaves `f` to combine those.

    The new stage runs the other loops, and takes over the earlier directives for them.
    """

    name = "image-rfactor"
    consumes = ("rfactor",)

    def rewrite(self, pipeline: Pipeline) -> None:
        written, pipeline.directives = pipeline.directives, []
        for position, directive in enumerate(written):
            if directive.name == "rfactor" and (site := _subject(pipeline, directive)):
                _Factoring(pipeline, site, directive, made_label(directive, written[:position])).run()
            else:
                pipeline.directives.append(directive)


def _subject(pipeline: Pipeline, directive: Directive) -> Site | None:
    sites = [site for site in every_site(pipeline) if site.label == directive.stage]
    if not sites or not isinstance(sites[0].step, Stage):
        return None
    check_definition(sites[0].step, directive)
    return sites[directive.definition]


class _Factoring:
    def __init__(self, pipeline: Pipeline, site: Site, directive: Directive, label: str) -> None:
        assert isinstance(site.step, Stage)
        self.pipeline, self.site, self.stage, self.directive, self.label = pipeline, site, site.step, directive, label
        self.name, self.axis_name = str(directive.args[0]), str(directive.args[-1])
        self.earlier = loop_directives(pipeline.directives, self.stage, site.number)
        # The splits that made the loop, and the loop of the program that they started from.
        self.splits, self.root = list[Directive](), self.name
        for each in reversed(self.earlier):
            if self.root in each.names(Kind.new):
                if each.name != "split":
                    raise self.refusal(f"`{each.name}` made it", "factor a whole loop, or a piece from `split`")
                self.splits, self.root = [each, *self.splits], str(each.args[0])

    def refusal(self, why: str, help: str | None = None) -> Error:
        return self.directive.error(f"`{self.name}` of `{self.stage.label}` cannot be factored: {why}", help)

    def run(self) -> None:
        nest = Nest.plain(self.stage, self.site.number)
        own, generators = {root.name: min(root.axes) for root in nest.roots}, nest.generators()
        if self.root in generators:
            parts, moved = self.factor_generator(generators[self.root]), _naming(set(generators), self.earlier)
        elif self.root in own and self.site.number:
            parts, moved = self.factor_update(own[self.root], list(own)), self.earlier
        else:
            legal = [*(own if self.site.number else ()), *generators]
            help = f"the loops that can be are {each_of(legal)}" if legal else "address an update, as in `update(0)`"
            raise self.refusal("it is no loop of an update or a generator", help)
        self.site.insert(parts)
        directives = [each for each in self.pipeline.directives if each not in moved]
        directives.append(Directive(self.label, 0, "compute_root", (), self.directive.place))
        for each in (each for each in moved if each not in self.splits):
            args = tuple(self.axis_name if arg == self.name else arg for arg in each.args)
            directives.append(each._replace(stage=self.label, definition=len(parts.definitions) - 1, args=args))
        self.pipeline.directives = directives

    def split(self, loops: Sequence[Expr], root: Expr, exprs: Sequence[Expr], idle: Expr) -> tuple[list[Expr], int]:
        """The loops and then the expressions once split, and the place of the loop to factor. The last is the term."""
        parts, place = [*loops, *exprs], loops.index(root)
        for split, name in zip(self.splits, [*(each.args[0] for each in self.splits[1:]), self.name], strict=False):
            outer, inner, value, is_new = pieces.rectangular(parts[place], split)
            parts = replace(parts, {parts[place]: value})
            parts[place : place + 1], parts[-1] = [outer, inner], select(is_new, parts[-1], idle)
            place += name == split.args[2]
        loop = parts[place]
        if any(end.arrays or end.free - self.site.rounds for end in loop.args):
            raise self.refusal("its bounds depend on data or on another loop", "split it, and factor the inner piece")
        if Interval(*loop.args).extent.range.hi > MAX_EXTENT or loop.range.magnitude > 2**40:
            raise self.refusal("it may have more rounds than an axis can", "split it, and factor the inner piece")
        return parts, place

    def factor_update(self, position: int, names: Sequence[str]) -> Stage:
        stage, update = self.stage, self.stage.definitions[self.site.number]
        if not (found := accumulation(stage, update) or float_accumulation(stage, update)):
            help = "only an update that adds a term to an element, or takes their `min` or `max`, can be"
            raise self.refusal(f"its rounds do not just accumulate into `{stage.label}`", help)
        kind, term = found
        if term.type.is_float and self.pipeline.strict:
            raise self.refusal(_STRICT, "compile without `strict_fp`, or remove `rfactor`")
        idle, rank = _identity(kind, term), len(update.indices)
        exprs, place = self.split(update.loops, update.loops[position], [*update.indices, term], idle)
        lo, hi = exprs[place].args
        extents = (maximum(hi - lo + 1, 0), *(stage.extents or ()))
        axes = new_axes([self.axis_name, *stage.axis_names], extents)
        parts = new_stage(self.label, axes, idle, extents)
        parts.range = FULL[parts.element]
        share = index(self.axis_name, ZERO, hi - lo)
        exprs = replace(exprs, {exprs[place]: lo + share})
        loops, indices = [*exprs[:place], share, *exprs[place + 1 : -rank - 1]], (share, *exprs[-rank - 1 : -1])
        value = apply(COMBINERS[kind], load(parts, indices), exprs[-1])
        parts.definitions.append(Definition(tuple(loops), indices, value))

        # Where the update ran along an axis, the merge keeps its name for it.
        known = dict(zip(update.loops, names, strict=True)) | {update.loops[position]: ""}
        labels = [known.get(i) or axis.data.label for i, axis in zip(update.indices, stage.axes, strict=True)]
        axes, share = new_axes(labels, stage.extents), index(self.name, ZERO, hi - lo)
        merged = apply(COMBINERS[kind], load(stage, axes), load(parts, (share, *axes)))
        stage.definitions[self.site.number] = Definition((*axes, share), axes, merged)
        return parts

    def factor_generator(self, label: str) -> Stage:
        exprs = postorder(self.stage.definitions[self.site.number].exprs)
        found = [(e, loop) for e in exprs if e.op == "reduce" for loop in e.args[2:] if loop.data.label == label]
        if len(found) > 1:
            raise self.refusal("several reductions have a loop of that name", "rename one, or give it its own stage")
        ((reduce, root),) = found
        if (kind := reduce.data) not in COMBINERS:
            raise self.refusal(_STRICT if kind.startswith("ordered") else f"`{kind}` gives the first best term")
        term, _, *loops = reduce.args
        (*loops, term), place = self.split(loops, root, [term], neutral(kind, term))
        loop = loops.pop(place)
        rest = reduction(kind, term, loops) if loops else term
        if not self.site.can_outline(rest):
            why = "its terms read the stage itself, or depend on a loop whose bounds vary"
            raise self.refusal(why, "give the reduction a stage of its own")
        indices = [loop, *(counter for counter in self.site.indices_of(rest) if counter is not loop)]
        axes = new_axes([self.axis_name, *(counter.data.label for counter in indices[1:])], None)
        parts = new_stage(self.label, axes, reclamped(replace([rest], dict(zip(indices, axes, strict=True)))[0]))
        self.site.transform(lambda exprs: replace(exprs, {reduce: reduction(kind, load(parts, indices), [loop])}))
        return parts


def _naming(loops: set[str], directives: Sequence[Directive]) -> list[Directive]:
    """Those that name one of the loops, or a piece of one."""
    found: list[Directive] = []
    for directive in directives:
        if not loops.isdisjoint(directive.names(Kind.loop)):
            loops = loops.union(directive.names(Kind.new))
            found.append(directive)
    return found


def _identity(kind: str, term: Expr) -> Expr:
    if kind == "sum":
        return term.like(-0.0)  # adding 0.0 would turn -0.0 into 0.0
    return neutral(kind, term) if term.type.is_float else term.like(FULL[term.type][kind == "min"])


def float_accumulation(stage: Stage, update: Definition) -> tuple[str, Expr] | None:
    old, value = load(stage, update.indices), update.value
    is_filtered = value.op == "select" and value.args[2] is old
    new = value.args[1] if is_filtered else value
    kind = {"add": "sum", "sub": "sum", "min": "min", "max": "max"}.get(new.op)
    if not kind or not value.type.is_float or old not in new.args[: 1 if new.op == "sub" else 2]:
        return None
    term = -new.args[1] if new.op == "sub" else new.args[new.args[0] is old]
    term = select(value.args[0], term, _identity(kind, term)) if is_filtered else term
    return None if any(stage in expr.arrays for expr in (term, *update.loops, *update.indices)) else (kind, term)
