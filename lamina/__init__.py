"""Lamina: a multi-level compiler for image pipelines."""

from lamina.api import compile, load, load_plugin, opencl_queue
from lamina.errors import Error
from lamina.quantizing import approximate, fake_quantize, quantize
from lamina.runtime.graphs.frames import simulate
from lamina.runtime.program import Program

__all__ = [
    "Error",
    "Program",
    "approximate",
    "compile",
    "fake_quantize",
    "load",
    "load_plugin",
    "opencl_queue",
    "quantize",
    "simulate",
]
