"""Names, and what they can stand for."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from lamina.dialects.image import Reduction
from lamina.errors import Error
from lamina.frontends.lam import syntax
from lamina.frontends.lam.arithmetic import FUNCTIONS
from lamina.frontends.lam.stages import Stage
from lamina.frontends.lam.values import Array, Constant, Scalar, Table
from lamina.scalars import Element
from lamina.wording import did_you_mean


@dataclass(frozen=True)
class Builtin:
    name: str


@dataclass(frozen=True, eq=False)
class Function:
    definition: syntax.Def
    scope: "Scope"


@dataclass(frozen=True, eq=False)
class Pipeline:
    definition: syntax.Pipeline
    scope: "Scope"


@dataclass(frozen=True, eq=False)
class Network:
    definition: syntax.Network | syntax.Loaded
    scope: "Scope"


@dataclass(frozen=True, eq=False)
class Family:
    """Stages such as `g(0)` and `g(1)`, by those labels. Inside a `repeat`, it is a copy of the one outside."""

    name: str
    members: dict[str, Stage] = field(default_factory=dict[str, Stage])


@dataclass(frozen=True)
class Ambiguous:
    """A name that two imports define differently."""

    paths: tuple[str, str]


Callee = Builtin | Element | Function | Pipeline | Network | Family
Value = Scalar | Array | Table | Callee
Binding = Value | Stage | Ambiguous

_HINTS = {
    "true": "write `True`",
    "false": "write `False`",
    "int": "write `i64`",
    "float": "write `f32` or `f64`",
    "clip": "write `clamp`",
    "pow": "write `a ** b`",
    "mean": "divide a `sum` by its number of terms",
    "len": "use the size that the array's type names",
    **{element.value: f"write `{element.name}`" for element in Element},
}


class Scope:
    def __init__(self, parent: "Scope | None", names: Iterable[tuple[str, Binding]] = ()) -> None:
        self.parent = parent
        self.names = dict(names)

    def own(self, name: str) -> Binding | None:
        return self.names.get(name)

    def outwards(self) -> Iterator["Scope"]:
        scope = self
        while scope:
            yield scope
            scope = scope.parent

    def find(self, name: str) -> Binding | None:
        return next((found for scope in self.outwards() if (found := scope.own(name)) is not None), None)

    def find_local(self, name: syntax.Name) -> Value | Stage | None:
        """What the pipeline itself, rather than its file, calls by this name."""
        local = takewhile(lambda scope: not isinstance(scope, FileScope), self.outwards())
        return next((scope.lookup(name) for scope in local if name.text in scope.names), None)

    def lookup(self, name: syntax.Name) -> Value | Stage:
        found = self.find(name.text)
        if found is None:
            raise self._unknown(name)
        if isinstance(found, Ambiguous):
            raise name.span.error(f"`{name.text}` is defined in both {' and '.join(found.paths)}", "rename one of them")
        return found

    def lookup_callee(self, name: syntax.Name) -> Value | Stage:
        """Looks past stages and numbers, so that an output called `sum` can be defined with `sum(...)`."""
        callees = (scope for scope in self.outwards() if isinstance(scope.own(name.text), Callee | Ambiguous))
        return next(callees, self).lookup(name)

    def _unknown(self, name: syntax.Name) -> Error:
        if any(name.text in scope.names for scope in self.outwards()):
            help = "move its definition above this one; nothing can call itself"
            return name.span.error(f"`{name.text}` is used before it is defined", help)
        similar = did_you_mean(name.text, (known for scope in self.outwards() for known in scope.names))
        help = _HINTS.get(name.text) or similar or "a name is defined before it is used"
        return name.span.error(f"`{name.text}` is not defined", help)


BUILTINS = Scope(
    None,
    [
        *((name, Builtin(name)) for name in (*FUNCTIONS, *(kind.value for kind in Reduction), "range")),
        *((element.name, element) for element in Element),
        ("pi", Constant.of(math.pi)),
        ("inf", Constant.of(math.inf)),
    ],
)


class FileScope(Scope):
    """A file's names as one of its definitions sees them: only those that came before."""

    def __init__(self, parent: Scope, names: dict[str, Binding], order: dict[str, int]) -> None:
        super().__init__(parent)
        self.names, self._order, self._count = names, order, len(order)

    def own(self, name: str) -> Binding | None:
        return self.names[name] if self._order.get(name, self._count) < self._count else None


def kind_of(value: Value | Stage) -> str:
    match value:
        case Builtin() | Function():
            return "a function"
        case Element():
            return "a type"
        case Pipeline():
            return "a pipeline"
        case Network():
            return "a network"
        case Family():
            return "a family of stages"
        case Table():
            return "a table"
        case Stage():
            return "an array" if value.rank else "a scalar"
        case Array():
            return "a scalar" if value.shape and not value.shape.extents else "an array"
        case _:
            return "a scalar"
