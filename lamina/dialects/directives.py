"""A schedule, as the module holds it: a list of directives, whether a user wrote them or the autoscheduler did."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from itertools import groupby
from typing import NamedTuple

from xdsl.ir import Operation

from lamina.dialects import facts, labels
from lamina.errors import Error, Place, diagnostic
from lamina.scalars import MAX_EXTENT
from lamina.target import Device


class Kind(Enum):
    """What an argument must be."""

    loop = "the name of a loop"
    new = "a name for the new loop"
    stage = "the name of a stage"
    count = f"an integer from 1 to {MAX_EXTENT}"
    size = "an integer or the name of a size"
    memory = "`stack`, `heap` or `register`"
    text = "a name or a number, as text"

    def admits(self, value: str | int) -> bool:
        if isinstance(value, str):
            return value in ("stack", "heap", "register") if self is Kind.memory else self is not Kind.count
        return 0 < value <= MAX_EXTENT if self is Kind.count else self is Kind.size and abs(value) <= MAX_EXTENT


_TILES = ["x y xo yo xi yi nx ny", "x y xi yi nx ny"]
FORMS = {
    "split": ["loop outer inner n"],
    "split_evenly": ["loop outer inner n"],
    "distribute": ["loop outer inner", "loop outer inner n"],
    "tile": _TILES,
    "fuse": ["inner_loop outer_loop fused"],
    "reorder": ["loop..."],
    "unroll": ["loop", "loop n"],
    "vectorize": ["loop", "loop n"],
    "parallel": ["loop", "loop n"],
    "compute_inline": [""],
    "compute_root": [""],
    "compute_at": ["stage loop"],
    "store_root": [""],
    "store_at": ["stage loop"],
    "store_in": ["memory"],
    "fold_storage": ["axis n"],
    "reorder_storage": ["axis..."],
    "bound": ["axis min extent"],
    "prefetch": ["stage loop", "stage loop n", "stage loop along", "stage loop along n"],
    "read_ahead": ["stage loop"],
    "in": ["", "stage..."],
    "rfactor": ["loop", "loop new_axis"],
    "gpu_blocks": ["loop..."],
    "gpu_threads": ["loop..."],
    "gpu_tile": [*_TILES, "x xo xi n", "x xi n"],
    "gpu_stage": ["stage"],
    "atomic": [""],
    "estimate": ["name value"],
}
"""The lists of parameters that each directive may take. One that ends with `...` takes one or more arguments."""

_KINDS = {
    parameter: kind
    for kind, parameters in {
        Kind.loop: "loop axis along x y inner_loop outer_loop",
        Kind.new: "outer inner fused xo yo xi yi new_axis",
        Kind.stage: "stage",
        Kind.count: "n nx ny",
        Kind.size: "min extent",
        Kind.memory: "memory",
        Kind.text: "name value",
    }.items()
    for parameter in parameters.split()
}
MAKES = {"in": "staged", "rfactor": "parts"}
"""The directives that make a stage, and what they add to their subject's label to name it."""


def kinds_of(name: str, arguments: int) -> list[list[Kind]]:
    """The kinds of the arguments, in each form of the directive that takes so many."""
    forms = [[form[:-3]] * max(arguments, 1) if form.endswith("...") else form.split() for form in FORMS[name]]
    return [[_KINDS[parameter] for parameter in form] for form in forms if len(form) == arguments]


class Directive(NamedTuple):
    """`stage.update(definition - 1).name(*args)`. Arguments are numbers, or the names of loops, stages and sizes."""

    stage: str  # its label; empty for `estimate`, whose arguments are a name and a value
    definition: int  # 0 is the first, and n + 1 is `update(n)`
    name: str
    args: tuple[str | int, ...] = ()
    place: Place | None = None  # None: the compiler chose it

    def error(self, cause: str, help: str | None = None) -> Error:
        return Error(diagnostic(cause, self.place, help))

    @property
    def kinds(self) -> list[Kind] | None:
        """Those of its arguments, or None if they fit no form."""
        forms = kinds_of(self.name, len(self.args))
        return next((kinds for kinds in forms if all(map(Kind.admits, kinds, self.args))), None)

    def names(self, kind: Kind) -> list[str]:
        return [str(arg) for arg, found in zip(self.args, self.kinds or (), strict=True) if found is kind]

    @property
    def host(self) -> str | None:
        """The stage in whose loop it puts its subject."""
        return str(self.args[0]) if self.name in ("compute_at", "store_at") else None

    def relabeled(self, label: Callable[[str], str]) -> "Directive":
        """With other labels for its subject and for the stages among its arguments."""
        pairs = zip(self.args, self.kinds or (), strict=True)
        args = tuple(label(str(arg)) if kind is Kind.stage else arg for arg, kind in pairs)
        return self._replace(stage=self.stage and label(self.stage), args=args)

    def __str__(self) -> str:
        return f"{self.name}({('=' if self.name == 'estimate' else ', ').join(map(str, self.args))})"


def made_label(maker: Directive, earlier: Iterable[Directive]) -> str:
    """The label of the stage that an `in` or `rfactor` makes. The same `in` again is the same stage."""
    alike = [frozenset(each.args) for each in earlier if (each.stage, each.name) == (maker.stage, maker.name)]
    own = frozenset(maker.args)
    before = [*dict.fromkeys([*alike, own])].index(own) if maker.name == "in" else len(alike)
    return labels.numbered(f"{maker.stage}.{MAKES[maker.name]}", before + 1)


def directives_of(op: Operation, attribute: str = facts.SCHEDULE) -> list[Directive]:
    return [
        Directive(stage, definition, name, tuple(args), Place(*place) if place else None)
        for stage, definition, name, args, place in facts.get(op, attribute, [])
    ]


def set_directives(op: Operation, directives: Iterable[Directive], attribute: str = facts.SCHEDULE) -> None:
    op.attributes.pop(attribute, None)
    if data := [(*directive[:-1], directive.place or ()) for directive in directives]:
        facts.put(op, attribute, data)


def printable(module: Operation) -> list[Directive]:
    """What the user wrote and then what the compiler has added, which together give the same code again."""
    written = directives_of(module, facts.WRITTEN_SCHEDULE)
    added = (each for each in directives_of(module) if each.place is None and not labels.is_local_copy(each.stage))
    return [*written, *(each for each in added if each not in written)]


def to_text(pipeline: str, directives: Sequence[Directive], device: Device | None = None) -> str:
    """A `schedule` block."""
    heading = f"schedule {pipeline} for {'gpu' if device else 'cpu'} {{"
    return "\n".join([heading, *(f"  {line}" for line in _lines(directives)), "}\n"])


def _lines(directives: Sequence[Directive], width: int = 118) -> Iterator[str]:
    if estimates := [f"{each.args[0]}={each.args[1]}" for each in directives if each.name == "estimate"]:
        yield f"estimate({', '.join(estimates)})"
    for (stage, definition), run in groupby((each for each in directives if each.stage), lambda each: each[:2]):
        line = subject = f"{stage}.update({definition - 1})" if definition else str(stage)
        for directive in run:
            if line != subject and len(f"{line}.{directive}") > width:
                yield line
                line = "  "
            line += f".{directive}"
            if directive.name in MAKES:  # the rest of a chain would be about the new stage
                yield line
                line = subject
        if line != subject:
            yield line
