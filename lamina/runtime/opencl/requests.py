"""Serves the requests of a program's host code, during one call."""

import ctypes
from collections.abc import Callable, Generator
from types import GeneratorType
from typing import Any, cast

from lamina.errors import Error, diagnostic
from lamina.runtime.opencl import protocol
from lamina.runtime.opencl.devices import cl
from lamina.runtime.opencl.programs import Built

_LAUNCHES_AHEAD = 256  # twice this at most, so that a long loop neither fills memory nor ignores Ctrl-C

# ctypes can only print an exception that leaves a callback, and Ctrl-C raises one as soon as any Python function
# starts. So the callback resumes a generator, which is always inside its `try`.
_callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.py_object, ctypes.POINTER(ctypes.c_int64))(
    cast(Any, GeneratorType).send
)
IMPORTS = {protocol.SYMBOL: ctypes.cast(_callback, ctypes.c_void_p).value or 0}


def check_count(elements: int, most: int) -> int:
    if elements > most:
        cause = f"an array has {elements} elements, but with a GPU's schedule one may have at most {most}"
        raise Error(diagnostic(cause, help="use smaller inputs, or the target `cpu`"))
    return elements


def serving(built: Built, buffers: list[Any], most: int, run: Callable[[int], int]) -> int:
    """Gives the status of `run(call)`, or raises what went wrong in a request.

    A buffer's number is its place in `buffers`, and it may have at `most` so many elements.
    """
    failures: list[BaseException] = []
    next(server := _serve(built, buffers, most, failures))
    try:
        status = run(id(server))
    finally:
        server.close()
    if failures:
        raise failures.pop()
    return status


def _serve(built: Built, buffers: list[Any], most: int, failures: list[BaseException]) -> Generator[int, Any]:
    queue, kernels = built.queue, built.kernels
    vacant, launched, milestone, answer = list[int](), 0, None, 1
    try:
        while True:
            request = yield answer
            kind, answer = request[0], 1
            if kind == protocol.LAUNCH:
                event = kernels[int(request[1])].launch(request, buffers)
                if event and (launched := launched + 1) % _LAUNCHES_AHEAD == 0:
                    cl.wait_for_events([milestone or event])
                    milestone = event
            elif kind == protocol.FREE:
                buffers[request[1]] = None
                vacant.append(request[1])
            elif kind == protocol.READ:
                place = (ctypes.c_char * request[2]).from_address(request[1])
                cl.enqueue_copy(queue.handle, place, buffers[request[3]])
            else:
                if kind == protocol.ALLOCATE:
                    made = queue.allocate(check_count(request[1], most) * request[2])
                else:
                    made = built.constant(request[1], request[2])
                answer = vacant.pop() if vacant else len(buffers)
                buffers[answer : answer + 1], made = [made], None
    except GeneratorExit:
        return
    except BaseException as problem:
        failures.append(problem)
    yield 0
