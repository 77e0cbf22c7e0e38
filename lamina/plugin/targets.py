"""Hands a lowered module to a plugin's target."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp

from lamina.dialects import facts
from lamina.errors import Error
from lamina.extensions import added, blame
from lamina.extensions.blame import Misuse
from lamina.runtime import memory, plain
from lamina.runtime.arguments import as_array
from lamina.runtime.extents import Extents
from lamina.runtime.kernel import Kernel, Plan


def kernel(module: ModuleOp, name: str) -> Kernel:
    """Its calls are checked as any kernel's are, and then computed by what the target's `load` gives."""
    signature, load = facts.signature(module), added.targets()[name].load
    assert load
    if any(p.memref for p in signature.outputs) or any(p.memref and not p.extents for p in signature.parameters):
        raise Error(f"the target `{name}` runs no function that returns a memref, or takes one without axes")
    with _guarded(name):
        if not callable(run := load(module)):
            raise Misuse(f"expected `load` to give a function `run(arguments, outputs, sizes)`, found {run!r:.60}")

    def plan(layouts: Sequence[Any], extents: Extents) -> Plan:
        count, sizes = len(signature.parameters), dict(zip(signature.sizes, extents.sizes, strict=True))

        def call(operands: list[Any]) -> None:
            # The target gets new arrays to fill, so that an `out` may overlap an input.
            shapes = zip(signature.outputs, extents.outputs, strict=True)
            outputs = [memory.allocator(shape, output.element.dtype)() for output, shape in shapes]
            given = zip(signature.parameters, operands, strict=False)
            arguments = [value if p.extents else p.element.reads_as.dtype.type(value) for p, value in given]
            with _guarded(name):
                if (result := cast(object, run(arguments, list(outputs), dict(sizes)))) is not None:
                    raise Misuse(f"expected `run` to fill its `outputs` and return nothing, found {result!r:.60}")
            for index, output in enumerate(outputs, count):
                if operands[index] is None:
                    operands[index] = output
                else:
                    operands[index][...] = output

        return call

    return (_PlainKernel if signature.is_plain else Kernel)(signature, plan)


class _PlainKernel(Kernel):
    def call(self, positional: Sequence[Any], named: Mapping[str, Any], out: Any) -> Any:
        values = plain.in_order(self.signature, positional, named, out)
        for parameter, value in zip(self.signature.parameters, values, strict=True):
            if parameter.memref:
                plain.check_array(parameter, as_array(parameter.name, value))
        return super().call(values, {}, None)


def assembly(module: ModuleOp, name: str) -> str:
    emit = added.targets()[name].emit
    assert emit
    with _guarded(name):
        text: object = emit(module)
        if not isinstance(text, str):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise Misuse(f"expected `emit` to give text, found {type(text).__name__}")
    return text


def _guarded(name: str) -> AbstractContextManager[None]:
    return blame.guarded(added.owner("targets", name), f"in its target `{name}`")
