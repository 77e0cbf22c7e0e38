"""What a program takes and gives: the contract between the front end, the generated code and the runtime.

The entry function's arguments, from the `affine` level down, are the parameters, the outputs, the sizes and the number
of threads. An array is its first element's address, then a stride in elements for each of its `strided_axes`; a scalar
output is an array with no axes. A scalar parameter is an `i64` (a `bool` too), an `f32` or an `f64`.

A plain function's parameters are its arguments, with a size for each dynamic extent, and its outputs are its results.
The output for a returned memref is an array of `i64`, in which the function leaves the address of a block to `free`
and then its extents; but one that has the name of a parameter is that parameter.
"""

from typing import Any, Literal, NamedTuple

from lamina.scalars import Element

Extent = int | float | str | list["Extent"]
"""An `i64` or `f64` constant, the name of a size or scalar parameter, or `[operation, *operands]` from the table."""

ANY_EXTENT = -1  # of a returned memref
MAX_INDEX = 2**47  # of a plain function's extents, and of the magnitudes that its checks reckon with
_MAX_INTERLEAVED = 16


class Parameter(NamedTuple):
    """An input or output. A scalar has no extents, and neither has a memref of rank 0."""

    name: str
    element: Element
    extents: tuple[Extent, ...] = ()
    default: int | float | None = None
    memref: Literal["dense", "strided"] | None = None
    written: bool = False
    dense: bool = False  # whether compiled code needs it in row-major order, as it does a tensor

    @property
    def is_array(self) -> bool:
        return bool(self.extents or self.memref)

    @property
    def strided_axes(self) -> int:
        """How many leading axes have free strides. The rest are dense: a row, with any channels interleaved in it."""
        if self.memref or self.dense:
            return len(self.extents) if self.memref == "strided" else 0
        is_short = [isinstance(extent, int) and extent <= _MAX_INTERLEAVED for extent in self.extents]
        row = max(len(self.extents) - 1, 0)
        if row > 1 and not is_short[row - 2] and not isinstance(self.extents[row], int):
            return row - 1  # as in `[H, W, C]`
        while row > 0 and is_short[row]:
            row -= 1
        return row


_OPTIONAL: dict[str, Any] = {"default": None, "memref": None, "written": False, "dense": False}


class Signature(NamedTuple):
    """An entry point. Each of `sizes` is bound by the first input extent that is just its name."""

    name: str
    parameters: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    sizes: tuple[str, ...]
    is_plain: bool = False

    @property
    def results(self) -> list[Parameter]:
        """What a call produces: the arguments that a plain function writes, and then the outputs."""
        return [*{p.name: p for p in (*(p for p in self.parameters if p.written), *self.outputs)}.values()]

    @property
    def is_network(self) -> bool:
        return any(parameter.dense for parameter in (*self.parameters, *self.outputs))

    def to_data(self) -> dict[str, Any]:
        """Plain data, for JSON and for the IR."""

        def plain(parameter: Parameter) -> dict[str, Any]:
            data = {"name": parameter.name, "element": parameter.element.name, "extents": list(parameter.extents)}
            given = {name: getattr(parameter, name) for name in _OPTIONAL}
            return data | {name: value for name, value in given.items() if value is not _OPTIONAL[name]}

        return {
            "name": self.name,
            "parameters": [plain(parameter) for parameter in self.parameters],
            "outputs": [plain(output) for output in self.outputs],
            "sizes": list(self.sizes),
            **({"is_plain": True} if self.is_plain else {}),
        }

    @staticmethod
    def from_data(data: dict[str, Any]) -> "Signature":
        def parameter(data: dict[str, Any]) -> Parameter:
            optional = {name: data[name] for name in _OPTIONAL if name in data}
            return Parameter(data["name"], Element[data["element"]], tuple(data["extents"]), **optional)

        parameters, outputs = (tuple(map(parameter, data[key])) for key in ("parameters", "outputs"))
        return Signature(data["name"], parameters, outputs, tuple(data["sizes"]), data.get("is_plain", False))
