"""The arguments of a program's C functions, on which its header and its code agree."""

from typing import Literal, NamedTuple

from lamina.backends.llvm.c import names
from lamina.errors import Error, diagnostic
from lamina.scalars import F32, I64, Element
from lamina.signature import Parameter, Signature

# The error codes that all programs share. A program's own are positive.
WRONG_CPU, OUT_OF_MEMORY = -1, -2


class Argument(NamedTuple):
    kind: Literal["scalar", "array", "stride", "size"]
    label: str  # the program's name for it, or for a stride's array
    element: Element
    name: str  # in C


class Interface:
    """The parameters, then the outputs, then the sizes. In the strided form, an array's strides follow it."""

    def __init__(self, signature: Signature, chosen_name: str | None) -> None:
        if returned := [output for output in signature.outputs if output.memref]:
            cause = f"`{signature.name}` returns the memref `{returned[0].name}`, which a C function cannot"
            raise Error(diagnostic(cause, help="make it an argument, and write to it"))
        self.signature = signature
        self.name, self.renaming = names.function_name(signature.name, chosen_name)
        self.arrays = [*(p for p in signature.parameters if p.is_array), *signature.outputs]
        found: list[Argument] = []
        for parameter in (*signature.parameters, *signature.outputs):
            label, count = parameter.name, parameter.strided_axes
            if parameter in self.arrays:
                found.append(Argument("array", label, parameter.element, label))
                found += (
                    Argument("stride", label, I64, f"{label}_stride{k if count > 1 else ''}") for k in range(count)
                )
            else:
                element = F32 if parameter.element is Element.f16 else parameter.element
                found.append(Argument("scalar", label, element, label))
        size = I64 if signature.is_plain else Element.i32
        found += (Argument("size", label, size, label) for label in signature.sizes)
        renamed = names.argument_names(argument.name for argument in found)
        self.strided = [argument._replace(name=name) for argument, name in zip(found, renamed, strict=True)]
        self.dense = [argument for argument in self.strided if argument.kind != "stride"]

    @property
    def has_strides(self) -> bool:
        return self.strided != self.dense

    def is_written(self, array: Parameter) -> bool:
        return array in self.signature.results

    def name_of(self, label: str) -> str:
        return next(argument.name for argument in self.dense if argument.label == label)
