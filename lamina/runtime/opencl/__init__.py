"""Runs compiled code on OpenCL devices. Of these modules, `names` and `protocol` alone do not import pyopencl."""
