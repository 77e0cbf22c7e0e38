"""Writes the kernels of a module at the `gpu` level as OpenCL C 1.2."""

from lamina.backends.opencl.program import kernel_names, source

__all__ = ["kernel_names", "source"]
