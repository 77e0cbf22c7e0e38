"""The callable that `lamina.load` and `lamina.compile` return."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lamina.errors import Error, diagnostic
from lamina.runtime import arguments
from lamina.runtime.artifact import Request, Template
from lamina.runtime.kernel import Kernel
from lamina.runtime.plain import PlainKernel
from lamina.scalars import Element

AnyKernel = Kernel | PlainKernel


class Origin(NamedTuple):
    """What a program was compiled from. `check` refuses, in the name of some action, if its files have changed."""

    request: Callable[[], Request]
    check: Callable[[str], None]
    threads: int


class Program:
    """A compiled pipeline, network or plain function. Any number of threads may call it at once.

    `arrays` names its array parameters. `signature` describes it in full, or is None if it has type variables.
    """

    def __init__(
        self,
        first: AnyKernel | Template,
        specialize: Callable[[dict[str, Element]], Kernel],
        save: Callable[[str | os.PathLike[str]], None],
        origin: Origin | None = None,
    ) -> None:
        self._specialize, self._save, self.origin = specialize, save, origin
        self._kernels: dict[tuple[Element, ...], Kernel] = {}
        if isinstance(first, Template):
            self._only, self._variables, self.signature, self.arrays = None, first.variables, None, first.arrays
        else:
            self._only, self._variables, self.signature = first, {}, first.signature
            self.arrays = [parameter.name for parameter in first.signature.parameters if parameter.is_array]

    def __call__(self, /, *positional: Any, out: Any = None, **named: Any) -> Any:
        """Runs the pipeline on parameters given by position or by name, and returns its output, or a tuple of several.

        `out` is an array to write the output into, or a tuple of several. It may overlap the inputs.

        A plain function writes its arrays in place, and returns its results, if it has any.
        """
        return (self._only or self.kernel_for(positional, named)).call(positional, named, out)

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
        elements = tuple([_element(*deciding, positional, named) for deciding in self._variables.values()])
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
