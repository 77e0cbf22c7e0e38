"""One call of a program, which `explain` and `tune` compile in several ways."""

import functools
import os
import time
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from lamina import api, compiler
from lamina.dialects import facts
from lamina.dialects.directives import directives_of
from lamina.dialects.image import kernels_in
from lamina.errors import Error, diagnostic
from lamina.passes.tensor.rewriting import networks
from lamina.runtime import arguments, extents, memory
from lamina.runtime.artifact import Request, Template
from lamina.runtime.kernel import Kernel
from lamina.runtime.opencl.names import is_opencl
from lamina.scalars import Values
from lamina.signature import Signature
from lamina.tools import options, samples


@dataclass(frozen=True)
class Workload:
    request: Request  # with every type variable settled
    arguments: dict[str, Any]
    threads: int

    @staticmethod
    def from_options(given: Namespace, size: int | None = None) -> "Workload":
        """Without files the data is random. What is not set is as the schedule estimates, or each size is `size`."""
        request, threads = options.request(given), api.thread_count(given.threads)
        if request.target == "reference":
            raise Error(diagnostic("the target `reference` has no loops or schedule", help="use the target `cpu`"))
        module, _ = compiler.read(request)
        if not isinstance(module, Template) and facts.signature(module).is_plain:
            cause = f"{request.path} has a plain function, which has no stages or schedule"
            way_out = "its loops are optimized automatically, and `lamina explain` on the hand-written file says how"
            raise Error(diagnostic(cause, help=way_out))
        if not isinstance(module, Template) and (level := facts.get(module, facts.LEVEL)) not in facts.UNSCHEDULED:
            cause = f"{request.path} is at the `{level}` level, where stages and their schedule are gone"
            raise Error(diagnostic(cause, help="give its source, or a level above `affine`"))
        if given.inputs:
            program = api.program_for(request._replace(target="reference"), threads)
            named = options.read_arguments(program, given.inputs, dict(given.set), given)
            return Workload(request._replace(types=request.types | program.types_for(named)), named, threads)
        if isinstance(module, Template):
            return Workload(request, samples.random_arguments(None, {}), threads)
        signature = facts.signature(module)
        settings = _estimates(module) | dict.fromkeys(signature.sizes if size else (), size) | dict(given.set)
        return Workload(request, samples.random_arguments(signature, settings), threads)

    def module(self) -> ModuleOp:
        """A new one, as the front end leaves it."""
        module, _ = compiler.read(self.request)
        assert not isinstance(module, Template)
        return module

    def files(self) -> dict[str, str]:
        """The text of the program and of its imports, by absolute path."""
        return {os.path.abspath(self.request.path): self.request.text, **compiler.read(self.request)[1]}

    @functools.cached_property
    def _as_read(self) -> ModuleOp:
        return self.module()

    @functools.cached_property
    def signature(self) -> Signature:
        return facts.signature(self._as_read)

    @property
    def is_on_device(self) -> bool:
        return is_opencl(self.request.target)

    @property
    def has_layers(self) -> bool:
        return bool(networks(self._as_read))

    @property
    def has_networks(self) -> bool:
        """As layers, or as the kernels that those become."""
        return self.has_layers or bool(kernels_in(self._as_read))

    @functools.cached_property
    def values(self) -> list[Any]:
        """The checked arguments, in order."""
        pairs = zip(self.signature.parameters, arguments.in_order(self.signature, (), self.arguments), strict=True)
        return [value if p.extents else arguments.scalar_reader(p)(value) for p, value in pairs]

    @functools.cached_property
    def extents(self) -> extents.Extents:
        return extents.resolve(self.signature, self.values, [None] * len(self.signature.outputs))

    @property
    def scalars(self) -> Mapping[str, float]:
        """The value of each size and scalar parameter."""
        given = {
            p.name: value for p, value in zip(self.signature.parameters, self.values, strict=True) if not p.extents
        }
        return given | dict(zip(self.signature.sizes, self.extents.sizes, strict=True))

    def new_outputs(self) -> list[Values]:
        pairs = zip(self.extents.outputs, self.signature.outputs, strict=True)
        return [memory.allocator(shape, output.element.dtype)() for shape, output in pairs]

    def kernel(self, module: ModuleOp) -> Kernel:
        """Lowers the module the rest of the way."""
        return api.native_kernel(compiler.binary(module, self.request.target), self.threads, self.request.target)

    def timer(self, kernel: Kernel, outs: Sequence[Any]) -> Callable[[], float]:
        """A function that makes the call, and gives the seconds that it took."""
        values, outs = self.values, tuple(map(np.asarray, outs))

        def timed() -> float:
            start = time.perf_counter()
            kernel.call(values, {}, outs)
            return time.perf_counter() - start

        return timed

    def __str__(self) -> str:
        threads = arguments.count(self.threads, "thread")
        return f"{samples.describe_call(self.signature, self.arguments)} on {self.request.target}, {threads}"


def _estimates(module: ModuleOp) -> dict[str, Any]:
    signature = facts.signature(module)
    found = dict(options.assignment("{}={}".format(*d.args)) for d in directives_of(module) if d.name == "estimate")
    return {name: found[name] for name in (*signature.sizes, *(p.name for p in signature.parameters)) if name in found}
