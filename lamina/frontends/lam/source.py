"""A program's files: their imports and definitions, and the choice of entry point."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from numbers import Integral
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from lamina.dialects.directives import Directive
from lamina.errors import Error, diagnostic
from lamina.extensions import added
from lamina.frontends.lam import interface, schedules, syntax
from lamina.frontends.lam.arguments import check_distinct
from lamina.frontends.lam.constants import ConstantEvaluator
from lamina.frontends.lam.functions import Program
from lamina.frontends.lam.limits import MAX_CHARACTERS, MAX_FILES, MAX_IMPORT_DEPTH, Budget
from lamina.frontends.lam.parser import parse_file
from lamina.frontends.lam.scopes import (
    BUILTINS,
    Ambiguous,
    Binding,
    Builtin,
    FileScope,
    Function,
    Network,
    Pipeline,
    Scope,
    kind_of,
)
from lamina.frontends.lam.spans import File
from lamina.scalars import MAX_EXTENT, Element
from lamina.wording import one_of

_Definition = syntax.Const | syntax.Def | syntax.Pipeline | syntax.Network | syntax.Loaded
_LIBRARY = Path(__file__).parents[2] / "library"


@dataclass
class _Names:
    """Bindings that are only ever added to, so that any earlier state can still be seen."""

    bindings: dict[str, Binding] = field(default_factory=dict[str, Binding])
    order: dict[str, int] = field(default_factory=dict[str, int])
    places: dict[str, syntax.Node] = field(default_factory=dict[str, syntax.Node])

    def add(self, name: str, binding: Binding, place: syntax.Node) -> None:
        self.bindings[name], self.places[name] = binding, place
        self.order.setdefault(name, len(self.order))

    def so_far(self, parent: Scope) -> FileScope:
        return FileScope(parent, self.bindings, self.order)


class Source:
    """A parsed program. `imports` maps the absolute path of every file that it imports to the text.

    Once it is built, `imports` also has the digest of each model and each file of weights.
    """

    def __init__(self, text: str, path: str) -> None:
        self.imports: dict[str, str] = {}
        self._path = path
        self._budget = Budget()
        self._builtins = Scope(BUILTINS, [(name, Builtin(name)) for name in added.functions()])
        self._characters = 0
        self._schedules: dict[tuple[Pipeline, str], list[Directive]] = {}  # by the kind of device too
        self._loaded: dict[str, dict[str, Binding]] = {}
        self._loading = {os.path.realpath(path): path}
        own, imported, scheduled = self._load(text, path)
        self._own = [binding for binding in own.values() if isinstance(binding, Pipeline | Network)] or scheduled
        self._entries = {name: each for name, each in (imported | own).items() if isinstance(each, Pipeline | Network)}

    def type_variables(self, entry: str | None = None) -> dict[str, tuple[int, str]]:
        """For each of the entry point's type variables, the position and name of the parameter that decides it."""
        return interface.type_variables(found) if isinstance(found := self._entry(entry), Pipeline) else {}

    def array_parameters(self, entry: str | None = None) -> list[str]:
        """The names of the entry point's array parameters, which are known before its type variables are."""
        pipeline = self._entry(entry)
        assert isinstance(pipeline, Pipeline)
        return [parameter.name.text for parameter in pipeline.definition.parameters if parameter.type.extents]

    def build(self, entry: str | None, types: Mapping[str, Element], sizes: Mapping[str, int]) -> ModuleOp:
        """The program for those element types and with those sizes fixed: at the `image` level, or else `tensor`."""
        program = Program(chosen := self._entry(entry), self._schedules, self.imports)
        variables = self.type_variables(entry)
        _check_types(chosen, variables, types)
        if sizes:
            known = interface.sizes(chosen) if isinstance(chosen, Pipeline) else program.networks.declared(chosen).sizes
            _check_sizes(chosen.definition.name.text, known, sizes)
        return program.build(
            {variable: types[variable] for variable in variables},
            {size: int(extent) for size, extent in sizes.items()},
        )

    def _entry(self, name: str | None) -> Pipeline | Network:
        if name in self._entries:
            return self._entries[name]
        if name is not None:
            raise Error(diagnostic(f"{self._path} has no pipeline `{name}`", help=one_of(name, self._entries)))
        if not self._own:
            help = "write one, such as `pipeline copy(img: u8[H, W]) -> (out: u8[H, W]) { out[y, x] = img[y, x] }`"
            raise Error(diagnostic(f"{self._path} defines no pipeline", help=help))
        return self._own[-1]

    def _load(self, text: str, path: str) -> tuple[dict[str, Binding], dict[str, Binding], list[Pipeline]]:
        """The file's own definitions, those that it imports, and the pipelines that it schedules."""
        self._characters += len(text)
        if self._characters > MAX_CHARACTERS:
            cause = f"{path}: a program has at most {MAX_CHARACTERS:,} characters, with its imports"
            raise Error(diagnostic(cause, help="pass large tables as array arguments"))
        file, own, imported, plans = File(path, text), _Names(), _Names(), list[syntax.Schedule]()
        for item in _library_items(path, text) if Path(path).parent == _LIBRARY else parse_file(file):
            scope = own.so_far(imported.so_far(self._builtins))
            if isinstance(item, syntax.Schedule):
                plans.append(item)
            elif isinstance(item, syntax.Import):
                bindings = self._import(item, file)
                self._budget.spend(item.span, len(bindings))
                _merge(imported, bindings, item)
            elif earlier := own.places.get(item.name.text):
                cause = f"`{item.name.text}` is already defined, on line {earlier.span.line}"
                raise item.span.error(cause, "choose another name")
            else:
                own.add(item.name.text, self._define(item, scope), item)
        return own.bindings, imported.bindings, self._schedule(plans, own.so_far(imported.so_far(self._builtins)))

    def _schedule(self, plans: list[syntax.Schedule], scope: Scope) -> list[Pipeline]:
        """A file's schedules are read after its imports', and so replace them."""
        seen: dict[tuple[Pipeline, str], syntax.Schedule] = {}
        for plan in plans:
            pipeline, name, device = scope.lookup(plan.pipeline), plan.pipeline.text, plan.device.text
            if not isinstance(pipeline, Pipeline):
                raise plan.span.error(f"`{name}` is {kind_of(pipeline)}; only a pipeline has a schedule")
            if (first := seen.setdefault((pipeline, device), plan)) is not plan:
                cause = f"`{name}` already has a schedule for `{device}`, on line {first.span.line}"
                raise plan.span.error(cause, "join the two blocks, or remove one")
            self._schedules[pipeline, device] = schedules.read(plan, pipeline, scope, self._budget)
        return [pipeline for pipeline, _ in seen]

    def _define(self, item: _Definition, scope: Scope) -> Binding:
        if isinstance(item, syntax.Const):
            return ConstantEvaluator(self._budget).definition(item, scope)
        if isinstance(item, syntax.Def):
            check_distinct(item.parameters)
            return Function(item, scope)
        if not isinstance(item, syntax.Pipeline):
            return Network(item, scope)
        check_distinct(parameter.name for parameter in (*item.parameters, *item.outputs))
        for parameter in (*(p for p in item.parameters if p.type.extents), *item.outputs):
            if parameter.default:
                raise parameter.default.span.error("only a scalar parameter can have a default", "remove it")
        return Pipeline(item, scope)

    def _import(self, item: syntax.Import, importer: File) -> dict[str, Binding]:
        if not item.path.isprintable():
            raise item.span.error("the path of an import cannot hold control characters")
        path = _locate(item, importer)
        absolute = os.path.realpath(path)
        if absolute in self._loading:
            cycle = " -> ".join([*list(self._loading.values())[list(self._loading).index(absolute) :], path])
            raise item.span.error(f"these files import each other: {cycle}", "move what they share to another file")
        if absolute not in self._loaded:
            if len(self._loading) > MAX_IMPORT_DEPTH or len(self.imports) == MAX_FILES:
                raise item.span.error(f"a program imports at most {MAX_FILES} files, at most {MAX_IMPORT_DEPTH} deep")
            text = self.imports[os.path.abspath(path)] = _read(Path(path), item)
            self._loading[absolute] = path
            own, imported, _ = self._load(text, path)
            self._loaded[absolute] = imported | own
            del self._loading[absolute]
        return self._loaded[absolute]


def parse(text: str, path: str) -> Source:
    """Reads a program and its imports, which are relative to `path`."""
    return Source(text, path)


def _merge(imported: _Names, bindings: Mapping[str, Binding], item: syntax.Import) -> None:
    for name, binding in bindings.items():
        if isinstance(first := imported.places.get(name), syntax.Import) and imported.bindings[name] != binding:
            imported.add(name, Ambiguous((first.path, item.path)), first)
        else:
            imported.add(name, binding, item)


def _locate(item: syntax.Import, importer: File) -> str:
    """`std/` is the standard library, and any other path is relative to the importing file."""
    if not item.path.startswith("std/"):
        return os.path.join(os.path.dirname(importer.path), item.path)
    files = {f"std/{path.name}": path for path in sorted(_LIBRARY.glob("*.lam"))}
    if item.path not in files:
        cause = f"the standard library has no `{item.path}` (a folder of your own is `./std/`)"
        raise item.span.error(cause, one_of(item.path, files))
    return str(files[item.path])


@cache
def _library_items(path: str, text: str) -> list[syntax.Item]:
    """Parsing the library takes longer than compiling a short program, so a process does it once."""
    return parse_file(File(path, text))


def _read(path: Path, item: syntax.Import) -> str:
    try:
        if not path.is_file():
            raise item.span.error(f"cannot import {path}: there is no such file", "the path is relative to this file")
        with path.open(encoding="utf-8-sig") as stream:
            return stream.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise item.span.error(f"cannot import {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise item.span.error(f"cannot import {path}: it is not UTF-8 text", "save it as UTF-8") from None


def _check_types(entry: Pipeline | Network, variables: Mapping[str, tuple[int, str]], types: Collection[str]) -> None:
    definition = entry.definition
    for variable, (position, name) in variables.items():
        if variable not in types and isinstance(definition, syntax.Pipeline):
            raise definition.parameters[position].type.span.error(
                f"the type of `{name}` is the variable `{variable}`, which only a call decides",
                f"choose it, as in `--type {variable}=u8`, or call this pipeline from one whose types are written out",
            )
    if unknown := [variable for variable in types if variable not in variables]:
        cause = f"`{definition.name.text}` has no type variable `{unknown[0]}`"
        raise Error(diagnostic(cause, help=one_of(unknown[0], list(variables)) if variables else None))


def _check_sizes(entry: str, known: Collection[str], sizes: Mapping[str, int]) -> None:
    for size, extent in sizes.items():
        if size not in known:
            raise Error(diagnostic(f"`{entry}` has no size `{size}`", help=one_of(str(size), known)))
        if not isinstance(extent, Integral) or not 0 <= extent <= MAX_EXTENT:
            raise Error(f"the size `{size}` must be an integer from 0 to {MAX_EXTENT}, found {extent!r}")
