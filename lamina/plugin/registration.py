"""What a plugin's `register` function is given. Everything is checked as it is added, so an error has that line."""

import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Dialect, Operation
from xdsl.passes import ModulePass

from lamina.dialects import facts
from lamina.dialects.registry import own_names
from lamina.errors import Error
from lamina.extensions import added
from lamina.extensions.added import Extension, Function, NamedTarget, Placement, Runner
from lamina.extensions.blame import Misuse
from lamina.passes import registry
from lamina.passes.options import configured, options_of
from lamina.scalars import VALUES
from lamina.wording import did_you_mean, quoted

_NOUNS = {
    "dialects": "dialect",
    "passes": "pass",
    "functions": "function",
    "front_ends": "front end",
    "targets": "target",
}


class Plugin:
    """Adds to Lamina."""

    def __init__(self, extension: Extension) -> None:
        self._extension = extension

    def add_dialect(self, dialect: Dialect) -> None:
        """Lets IR use the dialect's ops, types and attributes."""
        _expect(_is_a(dialect, Dialect), "an `xdsl.ir.Dialect`", dialect)
        _check_name(dialect.name, r"[a-zA-Z_]\w*", "a dialect's name is one word")
        self._claim("dialects", dialect.name, dialect.name in own_names())
        for members, base, decorator in (
            (list[Any](dialect.operations), Operation, "irdl_op_definition"),
            (list[Any](dialect.attributes), Attribute, "irdl_attr_definition"),
        ):
            names: set[str] = set()
            for member in members:
                _expect(_is_subclass(member, base), f"subclasses of `{base.__name__}` in the dialect", member)
                name = getattr(member, "name", None)
                _check_name(name, rf"{dialect.name}\.[\w.$]+", f"`{member.__name__}` needs a `name` in its dialect")
                if hasattr(member, "get_irdl_definition") and member.get_irdl_definition() is None:
                    raise Misuse(f"`{member.__name__}` needs the decorator `@{decorator}`")
                if name in names:
                    raise Misuse(f"the dialect has `{name}` twice")
                names.add(str(name))
        self._extension.dialects[dialect.name] = dialect

    def add_pass(
        self,
        step: type[ModulePass] | ModulePass,
        *,
        at: str | None = None,
        before: str | None = None,
        after: str | None = None,
        target: str | None = None,
    ) -> None:
        """Gives `lamina-opt` the pass. With a place, compiles run it too: all of them, or those for `target`.

        The place is `at` "input" or a level, or `before` or `after` a standard pass. To run it there with other
        options than its defaults, give an instance.
        """
        kind = type(step) if isinstance(step, ModulePass) else step
        _expect(_is_subclass(kind, ModulePass), "a subclass of `xdsl.passes.ModulePass`", step)
        _check_name(getattr(kind, "name", None), r"[a-zA-Z][\w-]+", f"`{kind.__name__}` needs a `name` such as my-pass")
        if inspect.isabstract(kind):
            raise Misuse(f"`{kind.__name__}` needs the method `apply(self, ctx, op)`")
        if kind is not self._extension.passes.get(kind.name):
            self._claim("passes", kind.name, kind.name not in added.passes() and bool(registry.find(kind.name)))
        _check_options(kind)
        self._extension.passes[kind.name] = kind
        places = {key: name for key, name in {"at": at, "before": before, "after": after}.items() if name is not None}
        if len(places) > 1:
            raise Misuse(f"a pass takes one place at a time, found {quoted(places, 'and')}")
        if not places and (target is not None or kind is not step):
            raise Misuse("a pass with a `target` or with options needs a place: `at`, `before` or `after`")
        if target is not None and target not in added.targets():
            raise Misuse(f"`target` names a plugin's target, and no target `{target}` has been added")
        for relation, landmark in places.items():
            _check_place(relation, landmark)
            self._extension.placements.append(Placement(_instance(step), relation, landmark, target))

    def add_function(self, name: str, build: Callable[..., Operation], types: Sequence[str] = ("f32", "f64")) -> None:
        """Lets `.lam` programs call `name(a, b)`, which becomes the op `build(a, b)`, with one result.

        The arguments are converted to one type: the narrowest of `types` that is as wide as each of them.
        """
        from lamina.frontends.lam.scopes import BUILTINS

        _check_name(name, r"[a-zA-Z_]\w*", "a function's name is one word")
        self._claim("functions", name, name in BUILTINS.names)
        _expect(callable(build), "a function or class that makes an op", build)
        chosen = tuple(element for element in VALUES if element.name in types)
        _expect(0 < len(chosen) == len(types), f"`types` among {quoted(element.name for element in VALUES)}", types)
        parameters = inspect.signature(build).parameters.values()
        arity = sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
        if not arity:
            raise Misuse(f"`{name}` needs a function with a parameter for each argument, as in `lambda a, b: ...`")
        self._extension.functions[name] = Function(name, build, arity, chosen)

    def add_front_end(self, suffix: str, read: Callable[[str, str], ModuleOp | str]) -> None:
        """Compiles the text files with that suffix. `read(text, path)` gives a module, or MLIR or `.lam` text."""
        _check_name(suffix, r"\.\w+", "a suffix is a dot and a word")
        self._claim("front_ends", suffix.lower(), suffix.lower() in (".lam", ".mlir"))
        _expect(callable(read), "a function `read(text, path)`", read)
        self._extension.front_ends[suffix.lower()] = read

    def add_target(
        self,
        name: str,
        *,
        base: str = "cpu",
        level: str = "llvm",
        load: Callable[[ModuleOp], Runner] | None = None,
        emit: Callable[[ModuleOp], str] | None = None,
    ) -> None:
        """Adds a name for `--target`. It compiles as `base` does, with any passes that are added for it.

        With `load`, lowering stops at `level`, and `load(module)` gives the function that computes each call:
        `run(arguments, outputs, sizes)`. With `emit`, `--emit asm` prints `emit(module)` of that level.
        """
        _check_name(name, r"[a-zA-Z][\w:.-]*", "a target's name is one word")
        self._claim("targets", name, name.partition(":")[0] in ("cpu", "reference"))
        _expect(_is_a(base, str), "the name of one of Lamina's targets as `base`", base)
        _expect(level in facts.LEVELS, f"{quoted(facts.LEVELS)} as `level`", level)
        for function in (load, emit):
            _expect(function is None or callable(function), "a function that takes a module", function)
        self._extension.targets[name] = NamedTarget(base, level, load, emit)

    def _claim(self, table: str, name: str, is_laminas: bool) -> None:
        if is_laminas:
            raise Misuse(f"Lamina has a {_NOUNS[table]} `{name}` already")
        if other := added.owner(table, name):
            who = "it" if other is self._extension else f"the {'installed ' * other.is_installed}plugin `{other.name}`"
            raise Misuse(f"{who} has a {_NOUNS[table]} `{name}` already")


def _is_a(value: object, kind: type) -> bool:
    return isinstance(value, kind)


def _is_subclass(value: object, base: type) -> bool:
    return isinstance(value, type) and issubclass(value, base)


def _expect(holds: bool, expected: str, found: object) -> None:
    if not holds:
        shown = f"the class `{found.__name__}`" if isinstance(found, type) else f"{found!r:.60}"
        raise Misuse(f"expected {expected}, found {shown}")


def _check_name(name: object, pattern: str, rule: str) -> None:
    if not (isinstance(name, str) and re.fullmatch(pattern, name, re.ASCII)):
        raise Misuse(f"{rule}, found {name!r:.60}")


def _check_options(kind: type[ModulePass]) -> None:
    declared = {name for name, hint in inspect.get_annotations(kind).items() if "ClassVar" not in str(hint)}
    if "__dataclass_fields__" not in vars(kind) and declared - {"name"}:
        raise Misuse(f"`{kind.__name__}` has options, so it needs the decorator `@dataclass(frozen=True)`")
    options_of(kind)  # which refuses a type that a command line cannot spell


def _instance(step: type[ModulePass] | ModulePass) -> ModulePass:
    try:
        return step if isinstance(step, ModulePass) else configured(step, step.name, "")
    except Error as error:
        raise Misuse(f"{error}; to give it a place, add an instance") from None


def _check_place(relation: str, landmark: str) -> None:
    from lamina.passes import pipelines

    levels = ["input", *facts.LEVELS]
    known = levels if relation == "at" else pipelines.standard_names()
    if landmark not in known:
        listed = f"`at` is {quoted(levels)}, and `before` and `after` take a pass of the standard pipeline"
        raise Misuse(f"there is no place `{relation}={landmark!r}`; {did_you_mean(str(landmark), known) or listed}")
