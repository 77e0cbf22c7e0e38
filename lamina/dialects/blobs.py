"""Weights, which the IR names by their content and which a safetensors file beside its text holds."""

import hashlib
from collections.abc import Callable, Iterator

import numpy as np
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from lamina.dialects.checks import expect
from lamina.errors import Error, diagnostic
from lamina.scalars import Element, Values

BLOB = "lamina.blob"  # on an op that stands for weights: their name
_NAME_LENGTH = 32


class Blob(str):
    """The name of some weights, which carries them too wherever the attribute that holds it is copied."""

    values: Values

    @staticmethod
    def of(values: Values) -> "Blob":
        flat = np.ascontiguousarray(values).reshape(-1)
        digest = hashlib.sha256(flat.dtype.str.encode())
        digest.update(flat.view(np.uint8).data)
        blob = Blob(digest.hexdigest()[:_NAME_LENGTH])
        blob.values = flat
        return blob


def name_of(op: Operation) -> str | None:
    return name.data if isinstance(name := op.attributes.get(BLOB), StringAttr) else None


def values_of(name: str) -> Values:
    """In row-major order, along one axis."""
    if not isinstance(name, Blob):
        cause = f"the module names no file for its weights, such as {name}"
        raise Error(diagnostic(cause, help="name their file with `--weights`"))
    return name.values


def expect_alike(op: Operation, element: Element, count: int) -> None:
    """Verifies what an op says of its weights, if they are at hand."""
    if isinstance(name := name_of(op), Blob):
        size, dtype = name.values.size, name.values.dtype
        expect((size, dtype) == (count, element.dtype), f"{size} weights of type {dtype}", f"{count} of {element.name}")


def holders(root: Operation) -> Iterator[tuple[Operation, str]]:
    return ((op, name) for op in root.walk() if (name := name_of(op)) is not None)


def all_in(root: Operation) -> dict[str, Values]:
    return {str(name): values_of(name) for _, name in holders(root)}


def gathered(root: Operation, allocate: Callable[[list[int]], list[Values]]) -> dict[str, Values]:
    """Moves the weights, one at a time, into the arrays of so many bytes that `allocate` makes."""
    found = dict.fromkeys(name for _, name in holders(root))
    places = dict(zip(map(str, found), allocate([values_of(name).nbytes for name in found]), strict=True))
    for name, place in zip(found, places.values(), strict=True):
        assert isinstance(name, Blob)
        place[:] = name.values.view(np.uint8)
        name.values = place.view(name.values.dtype)
    return places
