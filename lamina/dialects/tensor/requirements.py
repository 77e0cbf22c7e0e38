"""What a layer requires of extents. What the sizes leave open is left for each call to check."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from lamina.dialects.checks import expect
from lamina.dialects.tensor import dims
from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.types import Shape
from lamina.errors import diagnostic


class Requirement(NamedTuple):
    test: Literal["eq", "le"]
    left: Dim
    right: Dim
    expected: str

    def failure(self, label: str) -> str:
        rule = f"{self.left} {'==' if self.test == 'eq' else '<='} {self.right}"
        return diagnostic(f"the layer `{label}` expected {self.expected}", help=f"give inputs for which {rule}")


class Requirements(list[Requirement]):
    """Each method raises `VerifyException` for what can never hold, and notes what may not."""

    def equal(self, a: Dim, b: Dim, expected: str) -> Dim:
        lo, hi = dims.bounds(a - b)
        expect(lo <= 0 <= hi, expected, f"{a} and {b}")
        if lo != hi:
            self.append(Requirement("eq", a, b, expected))
        return min(a, b, key=lambda dim: (not isinstance(dim, int), len(str(dim))))

    def at_most(self, a: Dim, b: Dim, expected: str) -> None:
        lo, hi = dims.bounds(a - b)
        expect(lo <= 0, expected, f"that {a} is above {b}")
        if hi > 0:
            self.append(Requirement("le", a, b, expected))

    def broadcast(self, shapes: Sequence[Shape]) -> Shape:
        """As in NumPy, but only an extent that is 1 at every size is stretched."""
        result: list[Dim] = [1] * max(map(len, shapes))
        for shape in shapes:
            for axis, extent in enumerate(shape, len(result) - len(shape)):
                if extent != 1:
                    known = result[axis]
                    result[axis] = extent if known == 1 else self.equal(known, extent, "extents that are equal, or 1")
        return tuple(result)
