"""The callable that `lamina.load` and `lamina.compile` return."""

import os
import sys
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from lamina.errors import Error, diagnostic
from lamina.runtime import arguments
from lamina.runtime.artifact import Request, Template
from lamina.runtime.graphs import mappings
from lamina.runtime.graphs.description import Graph
from lamina.scalars import Element
from lamina.signature import Signature

if TYPE_CHECKING:
    from lamina.runtime.graphs.launch import Launch
    from lamina.runtime.graphs.steering import Policy, Steering

IN_FLIGHT = 4
_RECENT_MAPPINGS = 8  # whose code is kept, so that going back to one costs nothing


class AnyKernel(Protocol):
    signature: Signature

    def call(self, positional: Sequence[Any], named: Mapping[str, Any], out: Any, /) -> Any: ...


class Origin(NamedTuple):
    """What a program was compiled from. `check` refuses, in the name of some action, if its files have changed.

    `mapped` compiles it again with another mapping. `devices` are those among which `auto` chooses, if not all.
    `chunked` calls it on Dask arrays, with these types for its variables.
    """

    request: Callable[[], Request]
    check: Callable[[str], None]
    threads: int
    mapped: Callable[[dict[str, str]], "Program"]
    devices: Sequence[str] | None
    chunked: Callable[[dict[str, Element], Sequence[Any], Mapping[str, Any]], Any]


class Program:
    """A compiled pipeline, network or plain function. Any number of threads may call it at once.

    `arrays` names its array parameters. `signature` describes it in full, or is None if it has type variables.
    """

    def __init__(
        self,
        first: AnyKernel | Template,
        specialize: Callable[[dict[str, Element]], AnyKernel],
        save: Callable[[str | os.PathLike[str]], None],
        origin: Origin | None = None,
    ) -> None:
        self._specialize, self._save, self.origin = specialize, save, origin
        self._kernels: dict[tuple[Element, ...], AnyKernel] = {}
        self._asked, self._is_auto = origin and origin.request().mapping, False
        self._recent: dict[tuple[tuple[str, str], ...], Program] = {}
        if isinstance(first, Template):
            self._only, self._variables, self.signature, self.arrays = None, first.variables, None, first.arrays
        else:
            self._only, self._variables, self.signature = first, {}, first.signature
            self.arrays = [parameter.name for parameter in first.signature.parameters if parameter.is_array]
        self.only = self._only  # if a call has nothing to settle first

    def __call__(self, /, *positional: Any, out: Any = None, **named: Any) -> Any:
        """Runs the pipeline on parameters given by position or by name, and returns its output, or a tuple of several.

        `out` is an array to write the output into, or a tuple of several. It may overlap the inputs.

        A plain function writes its arrays in place, and returns its results, if it has any.
        Dask arrays give lazy results.
        """
        if "dask.array" in sys.modules and self.origin and arguments.any_chunked(positional, named):
            if out is not None:
                raise Error(diagnostic("`out` is not for Dask arrays", help="write the result with its `store`"))
            types = {name: _element(*deciding, positional, named) for name, deciding in self._variables.items()}
            return self.origin.chunked(types, positional, named)
        return (self.only or self.settled_for(positional, named)).call(positional, named, out)

    def stream(
        self,
        frames: Iterable[Any],
        /,
        *,
        in_flight: int = IN_FLIGHT,
        overlap: bool | None = None,
        policy: "Policy | str | None" = None,
        timeline: str | os.PathLike[str] | None = None,
        **fixed: Any,
    ) -> Generator[Any]:
        """Gives each frame's result, in order. A frame is an argument, a tuple of several, or a dict of them by name.

        `fixed` arguments go with every frame, and must not change meanwhile. At most `in_flight` frames are read
        ahead. They overlap if that proves faster, unless `overlap` says. A `policy` moves nodes between frames: it is
        `"auto"`, or a function that is given a `Report` of each. `timeline` names a JSON file to write, for Perfetto.
        """
        from lamina.runtime.graphs import launch, stream

        if not (overlap is None or isinstance(overlap, bool)):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise Error(f"`overlap` must be True, False or None, found {overlap!r}")
        try:
            source = iter(frames)
        except TypeError:
            raise Error(f"`stream` takes an iterable of frames, found {type(frames).__name__}") from None
        return stream.results(self._steering(fixed, policy, timeline), source, launch.limit(in_flight), overlap)

    def launch(
        self,
        /,
        *,
        in_flight: int = IN_FLIGHT,
        blocking: bool = False,
        policy: "Policy | str | None" = None,
        timeline: str | os.PathLike[str] | None = None,
        **fixed: Any,
    ) -> "Launch":
        """Starts a stream to `push` frames into and `pop` results from. The other arguments are as for `stream`.

        If it is `blocking`, a push waits for room and a pop for a frame, which another thread must provide.
        """
        from lamina.runtime.graphs import launch

        return launch.Launch(self._steering(fixed, policy, timeline), launch.limit(in_flight), bool(blocking))

    def _steering(self, fixed: dict[str, Any], policy: Any, timeline: str | os.PathLike[str] | None) -> "Steering":
        from lamina.runtime.graphs.steering import Steering
        from lamina.runtime.graphs.timeline import Timeline

        return Steering(self, fixed, policy, None if timeline is None else Timeline(timeline))

    @property
    def target(self) -> str:
        return self.origin.request().target if self.origin else mappings.HOST

    @property
    def graph(self) -> Graph:
        """Its parts and copies. With type variables, they are those for the types of its latest call."""
        program = self if self._asked is not None else self.variant({})
        if not (kernel := program._only or next(reversed(program._kernels.values()), None)):
            raise Error("a program with type variables has no graph until it has been called")
        return kernel.graph  # pyright: ignore[reportAttributeAccessIssue, reportUnknownMemberType, reportUnknownVariableType]

    @property
    def mapping(self) -> dict[str, str]:
        """The device of every node, in the program's order."""
        return dict(self.graph.nodes)

    def remap(self, mapping: Mapping[str, str] | str) -> None:
        """Moves these nodes, for every call and frame that has yet to start. If that fails, nothing changes.

        With `"auto"`, the next call or stream measures the devices, and chooses for all the nodes.
        """
        is_auto = isinstance(mapping, str) and mapping == mappings.AUTO
        asked = mappings.updated(self._asked or {}, {} if is_auto else mappings.checked(mapping))
        if asked != self._asked:
            other = self.variant(asked)
            self._specialize, self._kernels, self._only = other._specialize, other._kernels, other._only
        self._asked, self._is_auto = asked, is_auto or (self._is_auto and not mapping)
        self.only = None if self._is_auto else self._only

    def variant(self, mapping: dict[str, str]) -> "Program":
        """The same program with this mapping alone, compiled for the types that this one has met."""
        if not self.origin:
            raise Error(diagnostic("this program has no source, so it cannot be mapped", help="save it, and load that"))
        other = self._recent.pop(key := (*mapping.items(),), None) or self.origin.mapped(mapping)
        for elements in [*self._kernels][-1:]:
            other._kernel_of(elements)
        self._recent = dict([*self._recent.items(), (key, other)][-_RECENT_MAPPINGS:])
        return other

    def settled_for(self, positional: Sequence[Any], named: Mapping[str, Any], is_streamed: bool = False) -> AnyKernel:
        """As `kernel_for`, but a mapping that is still to be chosen is chosen now."""
        if self._is_auto:
            from lamina.runtime.graphs.choosing import best_mapping

            self.kernel_for(positional, named)
            self.remap(best_mapping(self, (positional, named), is_streamed))
            self._recent = {}  # each candidate has its own copy of any weights
        return self.kernel_for(positional, named)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes an `.mlir` file that `lamina.load` takes on any machine, with any weights in a file beside it.

        It has the program's entry point, fixed sizes and `strict_fp`. Both files are written whole or not at all.
        """
        if not self.signature:
            way_out = "keep its `.lam` file, or write it for one type with `lamina compile --emit image --type T=u8`"
            raise Error(diagnostic("a program with type variables cannot be saved", help=way_out))
        if self.signature.is_plain:
            raise Error(f"`{self.signature.name}` is a plain function, whose own text is all there is to save")
        self._save(path)

    def kernel_for(self, positional: Sequence[Any], named: Mapping[str, Any]) -> AnyKernel:
        """The code for these arguments' element types, which is compiled when they are first seen."""
        if self._only:
            return self._only
        return self._kernel_of(tuple([_element(*each, positional, named) for each in self._variables.values()]))

    def _kernel_of(self, elements: tuple[Element, ...]) -> AnyKernel:
        if elements not in self._kernels:
            self._kernels[elements] = self._specialize(dict(zip(self._variables, elements, strict=True)))
        return self._kernels[elements]

    def types_for(self, named: Mapping[str, Any]) -> dict[str, Element]:
        """What these arguments make of each type variable."""
        return {variable: _element(*deciding, (), named) for variable, deciding in self._variables.items()}

    def __repr__(self) -> str:
        if self._only:
            return f"<lamina.Program {arguments.describe_signature(self._only.signature)}>"
        return f"<lamina.Program for any {', '.join(self._variables)}>"


def _element(position: int, name: str, positional: Sequence[Any], named: Mapping[str, Any]) -> Element:
    if position >= len(positional) and name not in named:
        raise Error(f"the call needs a value for `{name}`")
    value = positional[position] if position < len(positional) else named[name]
    if isinstance(getattr(value, "dtype", None), np.dtype):  # it need not be in the host's memory
        return arguments.element_of(name, value)
    return arguments.element_of(name, np.asarray(value) if np.isscalar(value) else arguments.as_array(name, value))
