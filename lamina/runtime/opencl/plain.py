"""Calls an explicit graph on a device. Its memrefs are NumPy's arrays or pyopencl's, and are written in place."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

from lamina.errors import Error, diagnostic
from lamina.runtime import plain
from lamina.runtime.extents import Extents
from lamina.runtime.kernel import Kernel
from lamina.runtime.opencl import arrays


class PlainDeviceKernel(Kernel):
    def call(self, positional: Sequence[Any], named: Mapping[str, Any], out: Any) -> Any:
        """Gives nothing, the one result or a tuple of several."""
        signature = self.signature
        operands = plain.checked(signature, plain.in_order(signature, positional, named, out), self.as_array)
        given = list(zip(signature.parameters, operands, strict=True))
        extents = (pair for p, array in given if p.memref for pair in zip(p.extents, array.shape, strict=True))
        sizes = [found for declared, found in extents if isinstance(declared, str)]
        for (a, first), (b, second) in combinations(given, 2):
            if (a.written or b.written) and arrays.may_overlap(first, second):
                cause = f"`{a.name}` and `{b.name}` may share memory, which they cannot on a device"
                raise Error(diagnostic(cause, help="pass a copy"))
        operands += [None] * len(signature.outputs)
        try:
            self.planner(operands, Extents(sizes, [()] * len(signature.outputs)))(operands)
        except MemoryError as problem:
            raise Error(f"`{signature.name}` ran out of memory: {problem}") from None
        results = [array[()] for array in operands[len(signature.parameters) :]]
        return tuple(results) if len(results) > 1 else next(iter(results), None)
