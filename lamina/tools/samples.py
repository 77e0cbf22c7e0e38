"""Random arguments, for the commands that measure a program when it is given no files."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lamina.errors import Error, diagnostic
from lamina.runtime import arguments, extents, memory
from lamina.scalars import I64, Element, Values
from lamina.signature import Parameter, Signature

_DEFAULT_SIZE = 1024
_DEFAULT_FOR_NETWORKS = 256  # but for the batch
_DEFAULT_SIDE = 64  # for a plain function with a memref of three dynamic extents or more


def random_arguments(signature: Signature | None, settings: Mapping[str, Any]) -> dict[str, Any]:
    """A call's arguments by name. `settings` holds scalar parameters and sizes."""
    if not signature:
        way_out = "give it input files, or choose each type, as in `--type T=u8`"
        raise Error(diagnostic("the program's element types come from its inputs", help=way_out))
    sizes = [Parameter(size, I64, default=_default_of(size, signature)) for size in signature.sizes]
    scalars = [parameter for parameter in signature.parameters if not parameter.is_array]
    settable = (*(p._replace(default=1.0) if signature.is_plain and p.element.is_float else p for p in scalars), *sizes)
    if missing := [p.name for p in settable if p.default is None and p.name not in settings]:
        way_out = f"give {' '.join(f'--set {name}=VALUE' for name in missing)}"
        raise Error(diagnostic(f"`{signature.name}` needs a value for `{missing[0]}`", help=way_out))
    values = arguments.in_order(signature._replace(parameters=settable), (), settings)
    known = {
        p.name: p.element.reads_as.dtype.type(arguments.scalar_reader(p)(value))
        for p, value in zip(settable, values, strict=True)
    }
    generator = np.random.default_rng(0)
    return {
        p.name: _noise(p.element, extents.shape_of(p, known), generator) if p.is_array else known[p.name]
        for p in signature.parameters
    }


def _default_of(size: str, signature: Signature) -> int:
    if signature.is_network:
        return 1 if any(p.extents[:1] == (size,) for p in signature.parameters) else _DEFAULT_FOR_NETWORKS
    is_volume = any(sum(isinstance(n, str) for n in p.extents) > 2 for p in signature.parameters if p.memref)
    return _DEFAULT_SIDE if is_volume else _DEFAULT_SIZE


def _noise(element: Element, shape: tuple[int, ...], generator: np.random.Generator) -> Values:
    """Floats from 0 to 1, or any integers of the type."""
    noise = memory.allocator(shape, element.dtype)()
    if element.is_float:
        noise[...] = generator.random(shape)
    else:
        noise[...] = generator.integers(*element.limits, shape, element.dtype, endpoint=True)
    return noise


def describe_call(signature: Signature, named: Mapping[str, Any]) -> str:
    arrays = (f"{p.name}: {p.element.name}{list(named[p.name].shape)}" for p in signature.parameters if p.is_array)
    return f"{signature.name}({', '.join(arrays)})"
