"""Arrays beside unreadable pages, so that an access past an end crashes instead of going unnoticed."""

import ctypes
import mmap

import numpy as np

_libc = ctypes.CDLL(None, use_errno=True)
_NO_ACCESS = 0
_GUARD = 16 * mmap.PAGESIZE  # wide enough to catch a stray row as well as a stray element


def guarded(array, flush):
    """A copy of the array whose "start" or "end" touches a guard."""
    room = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, _GUARD + room + _GUARD), np.uint8)
    for offset in (0, _GUARD + room):
        if _libc.mprotect(ctypes.c_void_p(memory.ctypes.data + offset), ctypes.c_size_t(_GUARD), _NO_ACCESS):
            raise OSError(ctypes.get_errno(), "mprotect failed")
    first = {"start": _GUARD, "end": _GUARD + room - array.nbytes}[flush]
    copy = np.ndarray(array.shape, array.dtype, memory, first)
    copy[...] = array
    return copy


def as_tuple(results):
    return tuple(map(np.asarray, results if isinstance(results, tuple) else (results,)))


def call_guarded(program, arguments, expected, flush):
    """The program's outputs, with every array guarded. They start out unlike `expected`, so a missed store shows."""
    given = {name: guarded(a, flush) if isinstance(a, np.ndarray) else a for name, a in arguments.items()}
    outputs = tuple(guarded((like == 0).astype(like.dtype), flush) for like in expected)
    program(**given, out=outputs if len(outputs) > 1 else outputs[0])
    return outputs
