"""Lamina: a multi-level compiler for image pipelines."""

from importlib import import_module
from typing import TYPE_CHECKING

from lamina.api import compile, load, load_plugin, opencl_queue, simulate
from lamina.errors import Error
from lamina.quantizing import approximate, fake_quantize, quantize
from lamina.runtime.program import Program

if TYPE_CHECKING:
    from lamina.registration.registering import register
    from lamina.registration.result import Registration
    from lamina.registration.splitting import SplitPair

__all__ = [
    "Error",
    "Program",
    "Registration",
    "SplitPair",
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
    if not (module := {"register": "registering", "Registration": "result", "SplitPair": "splitting"}.get(name)):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"lamina.registration.{module}"), name)
