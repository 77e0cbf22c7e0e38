"""What a program takes and gives: the contract between the front end, the generated code and the runtime.

The entry function's arguments, from the `affine` level down, are the parameters, the outputs, the sizes and the number
of threads. An array is its first element's address, then a stride in elements for each of its `strided_axes`; a scalar
output is an array with no axes. A scalar parameter is an `i64` (a `bool` too), an `f32` or an `f64`.
"""

from typing import Any, NamedTuple

from lamina.scalars import Element

Extent = int | float | str | list["Extent"]
"""An `i64` or `f64` constant, the name of a size or scalar parameter, or `[operation, *operands]` from the table."""

_MAX_INTERLEAVED = 16


class Parameter(NamedTuple):
    """An input or output. A scalar has no extents."""

    name: str
    element: Element
    extents: tuple[Extent, ...] = ()
    default: int | float | None = None

    @property
    def strided_axes(self) -> int:
        """How many leading axes have free strides. The rest are dense: a row, with any channels interleaved in it."""
        is_short = [isinstance(extent, int) and extent <= _MAX_INTERLEAVED for extent in self.extents]
        row = max(len(self.extents) - 1, 0)
        if row > 1 and not is_short[row - 2] and not isinstance(self.extents[row], int):
            return row - 1  # as in `[H, W, C]`
        while row > 0 and is_short[row]:
            row -= 1
        return row


class Signature(NamedTuple):
    """An entry point. Each of `sizes` is bound by the first input extent that is just its name."""

    name: str
    parameters: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    sizes: tuple[str, ...]

    def to_data(self) -> dict[str, Any]:
        """Plain data, for JSON and for the IR."""

        def plain(parameter: Parameter) -> dict[str, Any]:
            data = {"name": parameter.name, "element": parameter.element.name, "extents": list(parameter.extents)}
            return data if parameter.default is None else {**data, "default": parameter.default}

        return {
            "name": self.name,
            "parameters": [plain(parameter) for parameter in self.parameters],
            "outputs": [plain(output) for output in self.outputs],
            "sizes": list(self.sizes),
        }

    @staticmethod
    def from_data(data: dict[str, Any]) -> "Signature":
        parameters, outputs = (
            tuple(Parameter(p["name"], Element[p["element"]], tuple(p["extents"]), p.get("default")) for p in data[key])
            for key in ("parameters", "outputs")
        )
        return Signature(data["name"], parameters, outputs, tuple(data["sizes"]))
