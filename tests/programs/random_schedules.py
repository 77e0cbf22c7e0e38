"""Gives a random program a random schedule. Directives are tried blindly, and kept unless the compiler refuses them."""

import contextlib
import itertools
import random
import re
from dataclasses import replace

import lamina
from lamina import compiler
from lamina.analysis.reader import read_pipeline
from lamina.analysis.schedule.levels import Level
from lamina.analysis.schedule.loops import Nest
from lamina.analysis.schedule.replay import replay
from lamina.dialects import labels
from lamina.dialects.directives import Directive, made_label, to_text
from lamina.frontends.lam import parse
from lamina.passes.image.inline import expanded
from lamina.passes.image.structure.generator_nests import GeneratorNest
from lamina.runtime.opencl.names import is_opencl

_FACTORS = (1, 2, 2, 3, 4, 4, 5, 8, 16, 32)


def scheduled(case, target):
    """The case with a schedule block, a directive to a line. It comes back unchanged if it does not compile."""
    rng = random.Random(f"schedule {case.seed}")
    try:
        directives = _Scheduler(rng, lambda written: _checked(_text(case, written, target), target)).run()
    except lamina.Error:
        return case
    case, first = replace(case, modes=(case.has_floats or rng.random() < 0.3,)), case.text.count("\n") + 2
    while (refusal := _refusal(_text(case, directives, target), target, *case.modes))[0] >= first:
        del directives[refusal[0] - first]
        case = replace(case, refusals=(*case.refusals, refusal[1]))
    if sum(directive.name == "compute_at" for directive in directives) > 1:  # each may multiply the work by an extent
        case = replace(case, sizes=tuple((min(height, 21), min(width, 41)) for height, width in case.sizes))
    return replace(case, text=_text(case, directives, target))


def _text(case, directives, target):
    lines = [to_text("main", [directive]).splitlines()[1] for directive in directives]
    return "\n".join([f"{case.text}schedule main for {'gpu' if is_opencl(target) else 'cpu'} {{", *lines, "}\n"])


def _checked(text, target):
    module = parse(text, "<string>").build(None, {}, {})
    steps = compiler.passes_for(module, "affine", target)
    compiler.run_passes(module, steps[: [step.name for step in steps].index("image-stage-copies") + 1])
    return read_pipeline(module)


def _refusal(text, target, strict_fp):
    """The line and the cause. Any other failure is left for the comparison to meet and report."""
    with contextlib.suppress(Exception):
        try:
            lamina.compile(text, target=target, strict_fp=strict_fp)
        except lamina.Error as error:
            return int(re.search(r"--> <string>:(\d+)", str(error))[1]), str(error).partition("\n")[0]
    return 0, ""


class _Scheduler:
    """Works from consumers to producers. `plain` holds the directives that the loops' replay can check at once."""

    def __init__(self, rng, read):
        self.rng, self.pick, self.serials = rng, rng.choice, itertools.count()
        self.written, self.plain, self.others = [], [], {}
        self.pipeline = read([])
        if self.chance(0.3) and (readers := [stage for stage in self.stages() if stage.axes and stage.reads]):
            reader = self.pick(readers)
            source = self.pick(sorted(array.label for array in reader.reads)).removesuffix(f".{labels.NARROWED}")
            with contextlib.suppress(lamina.Error):
                copy = Directive(source, 0, "in", self.pick([(), (reader.label,)]))
                self.pipeline, self.written = read([copy]), [copy]

    def chance(self, probability):
        return self.rng.random() < probability

    def stages(self):
        return [stage for stage in self.pipeline.stages if not labels.is_check(stage.label)]

    def run(self):
        if self.chance(0.2):
            self.written.append(Directive("", 0, "estimate", (self.pick("HW"), str(self.pick([1, 30, 5000])))))
        inlined = [stage for stage in self.stages() if not stage.is_whole and self.chance(0.12)]
        self.written += [Directive(stage.label, 0, "compute_inline") for stage in inlined]
        for stage in self.pipeline.stages:
            stage.definitions = [each.with_exprs(expanded(each.exprs, set(inlined))) for each in stage.definitions]
        self.pipeline.steps[:] = [step for step in self.pipeline.steps if step not in inlined]
        for stage in reversed(self.stages()):
            if stage not in inlined and self.chance(0.9):
                for number in range(len(stage.definitions)):
                    self.arrange_loops(stage, number)
                self.place(stage)
        return self.written

    def attempt(self, *directives):
        with contextlib.suppress(lamina.Error):
            replay(self.pipeline, [*self.plain, *directives])
            self.plain += directives
            self.written += directives
            return True
        return False

    def new(self, stem):
        return f"{stem}{next(self.serials)}"

    def reshaping(self, names):
        """The name and the arguments of a directive that makes or moves loops."""
        a, b, n = self.pick(names), self.pick(names), self.pick(_FACTORS)
        outer, inner = self.pick([a, self.new("o")]), self.new("i")
        return self.pick(
            [
                *[("split", (a, outer, inner, n))] * 4,
                *[("reorder", tuple(self.rng.sample(names, self.rng.randint(1, len(names)))))] * 3,
                *[("fuse", (a, b, inner))] * 2,
                ("tile", (a, b, inner, self.new("i"), n, self.pick(_FACTORS))),
                ("tile", (a, b, self.new("o"), self.new("o"), inner, self.new("i"), n, self.pick(_FACTORS))),
                self.pick([("split_evenly", (a, outer, inner, n)), ("distribute", (a, outer, inner))]),
            ]
        )

    def marking(self, names):
        inner, outer, anywhere = names[-1], names[0], self.pick(names)
        if self.pipeline.device and self.chance(0.7):
            pieces, first = (self.new("i"), self.new("i")), self.rng.randrange(len(names))
            return self.pick(
                [
                    *[("gpu_tile", (inner, outer, *pieces, *self.rng.choices([*_FACTORS, 128], k=2)))] * 3,
                    ("gpu_tile", (anywhere, pieces[0], self.pick(_FACTORS))),
                    ("gpu_blocks", tuple(names[: first + 1])),
                    *[("gpu_threads", tuple(names[first:]))] * 3,
                ]
            )
        return self.pick(
            [
                *[("vectorize", (self.pick([inner, inner, anywhere]), self.pick([2, 3, 4, 8, 8, 16, 32])))] * 4,
                *[("unroll", (self.pick([inner, anywhere]), self.pick([2, 2, 3])))] * 2,
                *[("parallel", (self.pick([outer, outer, anywhere]), *self.pick([(), (), (3,)])))] * 2,
                *[(self.pick(["vectorize", "unroll"]), (name,)) for name in names if re.fullmatch(r"c|i\d+", name)][
                    -1:
                ],
                self.pick([("gpu_tile", (outer, self.new("i"), 4)), ("gpu_blocks", (outer,))]),
            ]
        )

    def arrange_loops(self, stage, number):
        nest = Nest.plain(stage, number)
        if (number or nest.generators()) and self.chance(0.5):
            return self.arrange_generators(stage, number) if self.chance(0.6) else self.factor(stage, number)
        if self.pipeline.device and number:
            self.attempt(Directive(stage.label, number, "atomic"))
        for choose in [self.reshaping] * self.pick([0, 0, 1, 1, 2, 3]) + [self.marking] * self.pick([0, 1, 1, 2]):
            if names := _names(replay(self.pipeline, self.plain).nests[stage][number]):
                self.attempt(Directive(stage.label, number, *choose(names)))
        if (
            names := self.chance(0.15)
            and stage.reads
            and _names(replay(self.pipeline, self.plain).nests[stage][number])
        ):
            array = self.pick(sorted(array.label for array in stage.reads))
            self.attempt(Directive(stage.label, number, "prefetch", (array, self.pick(names), self.pick([1, 40]))))
        if self.pipeline.device and stage.reads and self.chance(0.4):
            array = self.pick(sorted(array.label for array in stage.reads))
            self.written.append(Directive(stage.label, number, "gpu_stage", (array,)))
        return None

    def arrange_generators(self, stage, number):
        """The replay does not know these directives, so producers are placed in such a stage blindly."""
        both = GeneratorNest(stage, number, device := self.pipeline.device)
        for choose in [self.reshaping] * self.pick([0, 1, 2]) + [self.marking] * self.pick([0, 1, 2]):
            if names := _names(both.nest):
                directive, trial = Directive(stage.label, number, *choose(names)), GeneratorNest(stage, number, device)
                with contextlib.suppress(lamina.Error):
                    for each in (*(each for each in self.written if each[:2] == directive[:2]), directive):
                        trial.apply(each) if each.name not in ("in", "compute_inline") else None
                    both = trial
                    self.written.append(directive)
        self.others[stage] = stage.label, _names(both.nest)

    def factor(self, stage, number):
        nest = Nest.plain(stage, number)
        if not (names := [*(_names(nest) if number else ()), *nest.generators()]):
            return
        loop = self.pick(names)
        if self.chance(0.6):
            pieces = self.new("o"), self.new("i")
            self.written.append(Directive(stage.label, number, "split", (loop, *pieces, self.pick(_FACTORS))))
            loop = self.pick(pieces)
        directive = Directive(stage.label, number, "rfactor", (loop, "u"))
        label, last = made_label(directive, self.written), int(loop not in nest.generators() and number > 0)
        self.written += [directive, Directive(label, last, *self.marking(["u"]))]
        self.others[stage] = label, ["u"]

    def place(self, stage):
        def directive(name, *args):
            return Directive(stage.label, 0, name, args)

        self.attempt(directive("compute_root"))
        schedule = replay(self.pipeline, self.plain)
        readers = [nest for nests in schedule.nests.values() for nest in nests if stage in nest.stage.reads]
        blind = [self.others[nest.stage] for nest in readers if nest.stage in self.others]
        around = [level for nest in readers if nest.order for level in schedule.around(Level(nest, nest.order[-1]))]
        levels = [level for level in around if "." not in level.loop.name and level.nest.stage not in self.others]
        axes = [root.name for root in schedule.nests[stage][0].roots]
        if stage.exported or not axes:
            return
        if blind and blind[0][1] and len(readers) == 1 and self.chance(0.6):
            self.written.append(directive("compute_at", blind[0][0], self.pick(blind[0][1])))
        elif self.chance(0.85) and any(
            self.attempt(directive("compute_at", level.nest.stage.label, level.loop.name))
            for level in self.rng.sample(levels, min(len(levels), 4))
        ):
            level = replay(self.pipeline, self.plain).placements[stage].compute
            sliding = axes[min(*level.loop.axes, len(axes) - 1)]
            outer = [directive("store_at", level.nest.stage.label, level.loop.name) for level in levels]
            stores = self.rng.sample([directive("store_root"), *outer], min(len(outer), 3))
            if self.chance(0.7) and any(map(self.attempt, stores)) and self.chance(0.3):
                self.attempt(directive("fold_storage", sliding, self.pick([5, 6, 8, 16, 40])))
            if self.chance(0.15):
                self.attempt(directive("store_in", self.pick(["stack", *["heap"] * 4, "register"])))
        if self.chance(0.2):
            self.attempt(directive("reorder_storage", *self.rng.sample(axes, len(axes))))
        if self.chance(0.04):
            self.attempt(directive("bound", *self.pick([(axes[-1], 0, 6), (axes[0], 0, "H"), (axes[-1], 0, "W")])))


def _names(nest):
    return [loop.name for loop in nest.order if "." not in loop.name]
