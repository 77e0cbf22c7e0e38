"""Lamina: a multi-level compiler for image pipelines."""

from typing import TYPE_CHECKING

from lamina.api import compile, load, load_plugin, opencl_queue
from lamina.errors import Error
from lamina.quantizing import approximate, fake_quantize, quantize
from lamina.runtime.graphs.frames import simulate
from lamina.runtime.program import Program

if TYPE_CHECKING:
    from lamina.registration.registering import register
    from lamina.registration.result import Registration

__all__ = [
    "Error",
    "Program",
    "Registration",
    "approximate",
    "compile",
    "fake_quantize",
    "load",
    "load_plugin",
    "opencl_queue",
    "quantize",
    "register",
    "simulate",
]


def __getattr__(name: str) -> object:
    """Registration is imported when it is first used, so that other programs start no slower for it."""
    if name not in ("register", "Registration"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from lamina.registration import registering

    return getattr(registering, name)
