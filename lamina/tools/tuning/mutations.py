"""The schedules that are one step from another. Many are illegal or change nothing: the compiler finds that out."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from lamina.analysis.schedule.levels import Level
from lamina.analysis.schedule.loops import Kind, Nest
from lamina.analysis.stages import Input, Stage
from lamina.dialects import facts
from lamina.dialects.directives import Directive
from lamina.dialects.labels import distinct
from lamina.tools.explaining.compilation import Compilation
from lamina.tools.tuning.candidates import Proposal

_SPLITS = ("split", "split_evenly", "distribute")
_PLACEMENTS = ("compute_root", "compute_at", "store_root", "store_at", "fold_storage", "store_in")
_STRIP_ROWS, _TILE_COLUMNS, _JAMMED_ROWS = (8, 32, 128), (64, 256, 1024), (2, 4, 8)

Directives = Sequence[Directive]


@dataclass
class Site:
    """One definition in a whole schedule."""

    compilation: Compilation
    directives: Directives
    nest: Nest

    def own(self, *names: str) -> list[Directive]:
        return [each for each in self.directives if each[:2] == self.part and each.name in names]

    @property
    def part(self) -> tuple[str, int]:
        return self.nest.stage.label, self.nest.number

    def make(self, name: str, *args: str | int) -> Directive:
        return Directive(*self.part, name, args)

    @property
    def is_for_gpu(self) -> bool:
        return bool(facts.target(self.compilation.scheduled).gpu)

    def can_name(self, stage: Stage) -> bool:
        """A GPU's schedule mentions every stage but the tiles that `gpu_stage` makes."""
        return not self.is_for_gpu or any(each.stage == stage.label for each in self.directives)

    def new_name(self, name: str) -> str:
        return distinct(name, {loop.name for loop in (*self.nest.order, *self.nest.fates)})

    def followed_by(self, *added: Directive) -> list[Directive]:
        last = max((place for place, each in enumerate(self.directives) if each[:2] == self.part), default=-1)
        return [*self.directives[: last + 1], *added, *self.directives[last + 1 :]]

    def row_and_column(self) -> Iterator[tuple[str, str, Directive]]:
        """The vectorized loop, the loop just outside it, and the directive; if there are such."""
        names = [loop.name for loop in self.nest.order]
        for vectorize in self.own("vectorize"):
            if vectorize.args[0] in names[1:] and len(vectorize.args) == 2:
                yield names[names.index(str(vectorize.args[0])) - 1], str(vectorize.args[0]), vectorize

    def group(self, stage: Stage) -> list[Stage]:
        """The root stage in whose loops it is computed, and all that is computed there."""
        schedule = self.compilation.schedule
        root = [stage, *(level.nest.stage for level in schedule.around(schedule.placements[stage].compute))][-1]
        return [*(inner for nest in schedule.nests[root] for inner in schedule.computed_in(nest)), root]


def _replaced(directives: Directives, old: Directive, *new: Directive) -> list[Directive]:
    return [made for each in directives for made in (new if each == old else [each])]


def _scaled(directive: Directive, position: int, scale: float) -> Directive:
    args = list(directive.args)
    args[position] = max(int(int(args[position]) * scale), 1)
    return directive._replace(args=tuple(args))


def _resize(site: Site) -> Iterator[Directives]:
    """Other lanes, tiles, strips, unrolled rounds and distances."""
    sized = "split", "split_evenly", "tile", "gpu_tile", "vectorize", "unroll", "parallel", "prefetch"
    for directive in site.own(*sized):
        for position in (position for position, arg in enumerate(directive.args) if isinstance(arg, int)):
            for scale in (0.25, 0.5, 2, 4) if directive.name == "vectorize" else (0.5, 2):
                yield _replaced(site.directives, directive, _scaled(directive, position, scale))


def _resize_group(site: Site) -> Iterator[Directives]:
    """Other lanes for the stage and all that is computed inside it."""
    inside = site.compilation.schedule.computed_in(site.nest)
    labels = {stage.label for stage in (site.nest.stage, *inside)}
    lanes = [each for each in site.directives if each.stage in labels and each.name == "vectorize" and each.args[1:]]
    for scale in (0.5, 2) if inside else ():
        yield [_scaled(each, 1, scale) if each in lanes else each for each in site.directives]


def _unroll(site: Site) -> Iterator[Directives]:
    """Several rounds of the innermost serial loop at a time; or several rows inside the vector loop."""
    serial = [loop.name for loop in site.nest.order if site.nest.kind(loop) is Kind.serial]
    for name, rounds in itertools.product(serial[-1:], (2, 4)):
        yield site.followed_by(site.make("unroll", name, rounds))
    for (row, column, vectorize), rounds in itertools.product(site.row_and_column(), _JAMMED_ROWS):
        jam = site.new_name(f"{row}_jam")
        inward = site.make("split", row, row, jam, rounds), site.make("reorder", jam, column)
        yield _replaced(site.directives, vectorize, *inward, vectorize, site.make("unroll", jam))


def _tile(site: Site) -> Iterator[Directives]:
    """Columns of a new width, to which the line buffers shrink."""
    for (row, column, vectorize), width in itertools.product(site.row_and_column(), _TILE_COLUMNS):
        if tiles := [split for split in site.own("split", "split_evenly") if split.args[0] == column]:
            yield _replaced(site.directives, tiles[-1], tiles[-1]._replace(args=(*tiles[-1].args[:3], width)))
            continue
        tile = site.new_name(f"{column}_tile")
        outward = site.make("split_evenly", column, tile, column, width), site.make("reorder", row, tile)
        sliding = {each.stage for each in site.directives if each[2:4] == ("compute_at", (site.part[0], row))}
        yield [
            each._replace(name="store_at", args=(site.part[0], tile))
            if each.stage in sliding and each.name in ("store_at", "store_root")
            else each
            for each in _replaced(site.directives, vectorize, *outward, vectorize)
        ]


def _strips(site: Site) -> Iterator[Directives]:
    """Tasks of a fixed size, in place of a few for each thread."""
    for tasks, rounds in itertools.product(site.own("distribute"), _STRIP_ROWS):
        strips = site.make("split", *tasks.args, rounds), site.make("parallel", tasks.args[1])
        yield _replaced(site.directives, tasks, *strips)


def _unsplit(site: Site) -> Iterator[Directives]:
    """No tasks, no tiles or no jammed rows."""
    return (_without_split(site, site.directives, split) for split in site.own(*_SPLITS))


def _without_split(site: Site, directives: Directives, split: Directive) -> list[Directive]:
    """What was placed in the piece that had a new name moves one loop out."""
    piece = split.args[2] if split.args[1] == split.args[0] else split.args[1]
    outside = list(itertools.takewhile(lambda loop: loop.name != piece, site.nest.order))
    kept: list[Directive] = []
    for each in directives:
        if each.host and each.args == (site.part[0], piece):
            moved = each._replace(args=(site.part[0], outside[-1].name)) if outside else None
            kept.append(moved or each._replace(name=each.name.replace("_at", "_root"), args=()))
        elif each[:2] != site.part or piece not in each.args:
            kept.append(each)
        elif each.name == "reorder":
            kept.append(each._replace(args=tuple(name for name in each.args if name != piece)))
    return kept


def _reorder(site: Site) -> Iterator[Directives]:
    """Two neighbouring loops, or two of the axes in memory, the other way round."""
    names = [loop.name for loop in site.nest.order if site.nest.kind(loop) in (Kind.serial, Kind.parallel)]
    for outer, inner in itertools.pairwise(names):
        yield site.followed_by(site.make("reorder", outer, inner))
    stage, axes = site.nest.stage, [root.name for root in site.nest.roots]
    if not site.nest.number and not stage.exported and len(axes) > 2:
        order = site.compilation.schedule.placements[stage].storage_order or range(len(axes))
        for outer_axis, inner_axis in itertools.pairwise(order):
            yield site.followed_by(site.make("reorder_storage", axes[outer_axis], axes[inner_axis]))


def _prefetch(site: Site) -> Iterator[Directives]:
    """One fewer; or else one for an input's coming rows."""
    yield from (_replaced(site.directives, prefetch) for prefetch in site.own("prefetch"))
    inputs = dict.fromkeys(read.data.label for read in site.nest.definition.loads if isinstance(read.data, Input))
    for (row, column, _), label in itertools.product(site.row_and_column(), () if site.own("prefetch") else inputs):
        yield site.followed_by(site.make("prefetch", label, column, row, 2))


def _move(site: Site) -> Iterator[Directives]:
    """At the root, or in any serial or parallel loop around its last reader, where it may also slide."""
    schedule, stage = site.compilation.schedule, site.nest.stage
    readers = [nest for nests in schedule.nests.values() for nest in nests if nest.stage is not stage and nest.order]
    readers = [nest for nest in readers if any(stage in expr.arrays for expr in nest.definition.exprs)]
    if site.nest.number or stage.exported or not site.nest.order or not readers:
        return
    unplaced = [each for each in site.directives if each.stage != stage.label or each.name not in _PLACEMENTS]
    if schedule.placements[stage].compute:
        name = site.nest.order[0].name
        yield [*unplaced, site.make("compute_root"), site.make("distribute", name, site.new_name(f"{name}_task"), name)]
    for tasks in site.own("distribute"):
        unplaced = _without_split(site, unplaced, tasks)
    around = schedule.around(Level(readers[-1], readers[-1].order[-1]))
    levels = [level for level in around if level.nest.kind(level.loop) in (Kind.serial, Kind.parallel)]
    places = [(level.nest.stage.label, level.loop.name) for level in levels]
    stores = [*(site.make("store_at", *place) for place in places[1:]), site.make("store_root")]
    for level, place, store in list(zip(levels, places, stores, strict=False))[1:]:
        yield [*unplaced, site.make("compute_at", *place)]
        if level.nest.kind(level.loop) is Kind.serial:
            yield [*unplaced, store, site.make("compute_at", *place)]


def _reshape_block(site: Site) -> Iterator[Directives]:
    """Two of its sizes at once: a tile of another shape, or more work for each of as many threads."""
    sized = site.own("split", "vectorize")
    for pair in itertools.combinations([each for each in sized if isinstance(each.args[-1], int)], 2):
        is_one_axis = pair[0].args[0] == pair[1].args[0]
        for scale in (0.5, 2):
            scales = {pair[0]: scale, pair[1]: scale if is_one_axis else 1 / scale}
            yield [_scaled(each, -1, scales[each]) if each in scales else each for each in site.directives]


def _stage(site: Site) -> Iterator[Directives]:
    """One tile fewer in local memory, or one more."""
    staged = site.own("gpu_stage")
    yield from (_replaced(site.directives, each) for each in staged)
    inputs = dict.fromkeys(read.data.label for read in site.nest.definition.loads if isinstance(read.data, Input))
    for label in inputs if site.own("gpu_blocks") else ():
        if all(each.args != (label,) for each in staged):
            yield site.followed_by(site.make("gpu_stage", label))


_Edit = Callable[[Site], Iterator[Directives]]
_EDITS: list[_Edit] = [_resize, _resize_group, _unroll, _tile, _strips, _unsplit, _reorder, _prefetch, _move]
_GPU_EDITS: list[_Edit] = [_resize, _resize_group, _reshape_block, _stage]


def _rescheduled(site: Site, stages: Iterable[Stage], label: str, inlines: bool) -> Proposal:
    """Inlines or stores one stage, and leaves the groups of these others to the autoscheduler."""
    members = (member for stage in stages for member in site.group(stage) if site.can_name(member))
    labels = dict.fromkeys(member.label for member in members if member.label != label)
    kept = tuple(each for each in site.directives if each.stage not in (*labels, label))
    if inlines:
        return Proposal((*kept, Directive(label, 0, "compute_inline")), tuple(labels))
    return Proposal(kept, (*labels, label))


def _inlining(site: Site) -> Iterator[Proposal]:
    schedule, stage, lives = site.compilation.schedule, site.nest.stage, site.compilation.history.lives
    if not stage.is_whole and site.can_name(stage):
        yield _rescheduled(site, [stage, *(s for s in schedule.nests if stage in s.reads)], stage.label, inlines=True)
    for label in (label for label, life in lives.items() if site.part in life.hosts):
        hosts = [other for other in schedule.nests if other.label in site.compilation.history.hosts_of(label)]
        yield _rescheduled(site, hosts, label, inlines=False)


def mutations(site: Site) -> Iterator[list[Proposal]]:
    """Each kind of change, with its variants."""
    yield list(_inlining(site))
    edits = _GPU_EDITS if site.is_for_gpu else _EDITS
    yield from ([Proposal(tuple(directives)) for directives in edit(site)] for edit in edits)
