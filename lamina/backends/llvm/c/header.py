"""Writes a program's header. The user's text reaches it only as C names and numbers."""

from collections.abc import Sequence
from typing import cast

from lamina.backends.llvm.c.interface import OUT_OF_MEMORY, WRONG_CPU, Argument, Interface
from lamina.scalars import Element
from lamina.signature import Extent, Parameter

MARK = "/* Made by Lamina"
_TYPES = {Element.bool: "bool", Element.f16: "uint16_t", Element.f32: "float", Element.f64: "double"}
_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "//", "mod": "%", "shl": "<<", "shr": ">>"}
_COLUMNS = 120

_TEMPLATE = """\
{mark} for {machine}. Link with {libraries}. */
#ifndef LAMINA_{name}_H
#define LAMINA_{name}_H

{includes}

#define LAMINA_WRONG_CPU ({wrong_cpu})
#define LAMINA_OUT_OF_MEMORY ({out_of_memory})

#ifdef __cplusplus
extern "C" {{
#endif

/* Takes dense row-major arrays. Returns 0, or an error code.
{shapes} */
{dense}
{strided}
/* What a code means. The text is static. */
const char *{name}_error(int code);

/* For all of Lamina's programs in the process. The default, 0, is one thread for each usable processor. */
void lamina_set_threads(int count);

#ifdef __cplusplus
}}
#endif
#endif
"""
_STRIDED = """
/* The same, with the distance in elements between neighbours along each array's first axes. The rest are dense. */
{}
"""


def header(interface: Interface, machine: str, has_threads: bool) -> str:
    signature, name = interface.signature, interface.name
    has_bool = any(argument.element is Element.bool for argument in interface.dense)
    described = (p for p in (*signature.parameters, *signature.outputs) if p.is_array or p.default is not None)
    return _TEMPLATE.format(
        mark=MARK,
        machine=machine,
        libraries="-lm -pthread" if has_threads else "-lm",
        name=name,
        includes="#include <stdbool.h>\n" * has_bool + "#include <stdint.h>",
        wrong_cpu=WRONG_CPU,
        out_of_memory=OUT_OF_MEMORY,
        shapes="".join(f" *   {_description(interface, parameter)}\n" for parameter in described),
        dense=_prototype(interface, name, interface.dense),
        strided=_STRIDED.format(_prototype(interface, f"{name}_strided", interface.strided)) * interface.has_strides,
    )


def c_type(element: Element) -> str:
    return _TYPES.get(element, f"{element.value}_t")


def _description(interface: Interface, parameter: Parameter) -> str:
    extents = ", ".join(_spelled(interface, extent) for extent in parameter.extents)
    rest = f"[{extents}]" if parameter.is_array else f", by default {parameter.default:.7g}"
    return f"{interface.name_of(parameter.name)}: {parameter.element.name}{rest}"


def _spelled(interface: Interface, extent: Extent, is_operand: bool = False) -> str:
    """As the language has it."""
    if not isinstance(extent, list):
        return interface.name_of(extent) if isinstance(extent, str) else str(extent)
    operation = cast(str, extent[0])
    operands = [_spelled(interface, operand, operation in _INFIX) for operand in extent[1:]]
    if operation not in _INFIX:
        return f"{operation.removeprefix('to_')}({', '.join(operands)})"
    text = f" {_INFIX[operation]} ".join(operands)
    return f"({text})" if is_operand else text


def _prototype(interface: Interface, name: str, arguments: Sequence[Argument]) -> str:
    written = {array.name for array in interface.arrays if interface.is_written(array)}

    def declared(argument: Argument) -> str:
        type = c_type(argument.element)
        if argument.kind != "array":
            return f"{type} {argument.name}"
        return f"{'' if argument.label in written else 'const '}{type} *{argument.name}"

    start, parts = f"int {name}(", [*map(declared, arguments)] or ["void"]
    lines = [start + parts[0]]
    for part in parts[1:]:
        fits = len(lines[-1]) + len(part) + len(", );") <= _COLUMNS
        lines[-1:] = [f"{lines[-1]}, {part}"] if fits else [f"{lines[-1]},", " " * len(start) + part]
    return "\n".join(lines) + ");"
