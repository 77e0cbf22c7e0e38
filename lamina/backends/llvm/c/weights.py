"""Puts weights in an object file. LLVM only leaves marked room for them, as their text would take it minutes."""

import hashlib
import re
from collections.abc import Mapping

import numpy as np

from lamina.errors import Error
from lamina.scalars import Values
from lamina.target import CACHE_LINE_BYTES, Target

_MAX_BYTES = (1 << 31) - (1 << 27)  # code reaches its data by 32-bit offsets
_DIGITS = 8


class Weights:
    def __init__(self, by_name: Mapping[str, Values], target: Target) -> None:
        if (total := sum(values.nbytes for values in by_name.values())) > _MAX_BYTES:
            raise Error(f"a library holds at most {_MAX_BYTES} bytes of weights, and these have {total}")
        self._by_name, self._target = by_name, target
        self._mark = hashlib.sha256("".join(by_name).encode()).hexdigest()

    def rooms(self) -> str:
        """LLVM's text for a global for each. It is told not to trust their contents."""
        lines: list[str] = []
        for position, (name, values) in enumerate(self._by_name.items()):
            mark = f"{self._mark}{position:0{_DIGITS}}"
            head, tail = f"[{len(mark)} x i8]", f"[{max(values.nbytes - len(mark), 0)} x i8]"
            content = f'<{{{head}, {tail}}}> <{{{head} c"{mark}", {tail} zeroinitializer}}>'
            alignment = max(CACHE_LINE_BYTES, self._target.vector_bytes)
            lines.append(f'@"lamina.weights.{name}" = externally_initialized constant {content}, align {alignment}\n')
        return "".join(lines)

    def filled_in(self, object_code: bytes) -> bytes:
        marks = re.finditer(f"{self._mark}(.{{{_DIGITS}}})".encode(), object_code)
        starts = {int(found[1]): found.start() for found in marks}
        filled = np.frombuffer(object_code, np.uint8).copy()
        for position, values in enumerate(self._by_name.values()):
            ordered = values.byteswap() if self._target.is_big_endian else values
            filled[starts[position] : starts[position] + values.nbytes] = ordered.view(np.uint8)
        return filled.tobytes()
