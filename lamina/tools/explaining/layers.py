"""Follows the layers of a program's networks into the kernels that compute them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from lamina import compiler
from lamina.analysis.reader import Reader, entry_function
from lamina.dialects import facts, image
from lamina.dialects.symbols import functions_of
from lamina.dialects.tensor import layers, quantized
from lamina.dialects.tensor.ops import LayerOp, RunOp
from lamina.dialects.tensor.types import Type, shape_of, sizes_in, type_of
from lamina.passes.hpvm.merge_nodes import MergeNodesPass
from lamina.passes.image.instruments.probes import Part
from lamina.passes.tensor.rewriting import layers_in, networks
from lamina.passes.tensor.to_image import TensorToImagePass
from lamina.runtime.arguments import count
from lamina.tools.explaining import tables
from lamina.tools.workload import Workload

_NUMBER = "lamina.launch"  # on a launch, while its network is copied into its callers
_MOST_OPERATIONS = 3


@dataclass
class _Launch:
    label: str
    kernel: str
    members: list[str]
    parts: list[Part] = field(default_factory=list[Part])  # one for each call of its network


@dataclass
class _Layer:
    """One of the model's, which may be several ops."""

    label: str
    operations: str
    type: Type
    macs: int | None  # None if they depend on sizes that only a call finds


class Layers:
    """Is made from the module that the front end gives, and is shown it again after each pass."""

    def __init__(self, module: ModuleOp, scalars: Mapping[str, float]) -> None:
        sizes = _sizes_of_networks(module, scalars) if networks(module) else {}
        self._layers = {(name := f.sym_name.data): _layers_of(f, sizes.get(name, {})) for f in networks(module)}
        self._launches: list[tuple[str, _Launch]] = []

    def follow(self, step: ModulePass, module: ModuleOp) -> None:
        if isinstance(step, TensorToImagePass):
            for function in (op for op in module.ops if isinstance(op, func.FuncOp)):
                for op in (op for op in function.body.ops if isinstance(op, image.LaunchOp)):
                    facts.put(op, _NUMBER, len(self._launches))
                    launch = _Launch(op.label.data, op.kernel.string_value(), facts.get(op, facts.LAYERS, []))
                    self._launches.append((function.sym_name.data, launch))
        elif isinstance(step, MergeNodesPass) and self._launches:
            arrays = Reader(module).arrays
            for op in (op for op in entry_function(module).walk() if _NUMBER in op.attributes):
                _, launch = self._launches[int(facts.get(op, _NUMBER))]
                launch.parts.append((arrays[op.results[0]].label, 0))

    def sections(self, seconds: Mapping[Part, float] | None) -> Iterator[list[str]]:
        """A table and a summary for each network."""
        for name, found in self._layers.items():
            launches = [launch for network, launch in self._launches if network == name]
            headings = ["layer", "operations", "shape", "MACs", "kernel", "algorithm"]
            rows = (_cells(layer, launches, seconds) for layer in found)
            yield tables.aligned([*headings, *["ms", "share", "GMAC/s"] * bool(seconds)], rows)
            macs = [layer.macs for layer in found if layer.macs is not None]
            work = f" and {sum(macs):,} MACs" if len(macs) == len(found) else ""
            kernels = f"{count(len(launches), 'kernel')}, {len({each.kernel for each in launches})} of them distinct"
            yield [f"`{name}` has {count(len(found), 'layer')}{work}. It runs as {kernels}."]


def fused(workload: Workload) -> Layers:
    """Compiles only as far as it takes to know the kernels."""
    found = Layers(module := workload.module(), workload.scalars)
    for step in compiler.passes_for(module, "image", workload.request.target):
        compiler.run_passes(module, [step])
        found.follow(step, module)
    return found


def _cells(layer: _Layer, launches: Sequence[_Launch], seconds: Mapping[Part, float] | None) -> dict[str, str]:
    cells = {"layer": layer.label, "operations": layer.operations, "shape": str(layer.type)}
    cells["MACs"] = "?" if layer.macs is None else f"{layer.macs:,}" if layer.macs else ""
    if not (own := [launch for launch in launches if launch.label == layer.label]):
        return cells | {"kernel": next((each.label for each in launches if layer.label in each.members), "(none)")}
    algorithms = (re.sub(r"^kernel\.|_\d+$", "", launch.kernel) for launch in own)
    cells |= {"kernel": layer.label, "algorithm": ", ".join(dict.fromkeys(algorithms))}
    if seconds and (spent := sum(seconds.get(part, 0) for launch in own for part in launch.parts)):
        cells |= tables.time_cells(spent, sum(seconds.values()))
        cells["GMAC/s"] = f"{layer.macs * len(own[0].parts) / spent / 1e9:.1f}" if layer.macs else ""
    return cells


def _layers_of(network: func.FuncOp, sizes: Mapping[str, int]) -> list[_Layer]:
    """Less those that only prepare weights."""
    varying, by_label = set[SSAValue](network.args), defaultdict[str, list[LayerOp]](list)
    for op in layers_in(network):
        if varying.intersection(op.operands):
            varying.add(op.result)
            by_label[op.label].append(op)
    found: list[_Layer] = []
    for label, ops in by_label.items():
        macs = [_macs(op, sizes) for op in ops]
        total = None if None in macs else sum(filter(None, macs))
        found.append(_Layer(label, _operations(ops), ops[-1].type.with_sizes(sizes), total))
    return found


def _operations(ops: Sequence[LayerOp]) -> str:
    notable = [op for op in ops if not isinstance(op.layer, layers.Transpose | layers.View)] or ops
    names = [*dict.fromkeys(map(_operation, notable))]
    return ", ".join(names[:_MOST_OPERATIONS] + ["..."] * (len(names) > _MOST_OPERATIONS))


def _operation(op: LayerOp) -> str:
    match op.layer:
        case layers.Window(strides):
            window = op.layer.window if isinstance(op.layer, layers.Pool) else shape_of(op.operands[1])[:-2]
            stride = "x".join(map(str, strides if len(set(strides)) > 1 else strides[:1]))
            return f"{op.layer.name} {'x'.join(map(str, window))}" + f"/{stride}" * (stride != "1")
        case layers.Map(function) | layers.Reduce(function) | layers.Pipeline(function):
            return function
        case _:
            return op.layer.name


def _macs(op: LayerOp, sizes: Mapping[str, int]) -> int | None:
    """The multiply-accumulates of a product as it is defined, whatever its algorithm."""
    if not isinstance(op.layer, layers.Convolution | layers.Matmul | quantized.QuantizedDense):
        return 0
    x, weights, y = (type_of(tensor).with_sizes(sizes).shape for tensor in (*op.operands[:2], op.result))
    if not isinstance(op.layer, layers.Convolution):
        factors = (*y, x[-1])
    else:
        factors = (*(x if isinstance(op.layer, layers.ConvTranspose) else y)[:-1], *weights)
    known = [factor for factor in factors if isinstance(factor, int)]
    return math.prod(known) if len(known) == len(factors) else None


def _sizes_of_networks(module: ModuleOp, scalars: Mapping[str, float]) -> dict[str, dict[str, int]]:
    """At each one's first call, as far as they follow from the entry point's sizes and scalars."""
    signature, functions = (
        facts.signature(module),
        functions_of(module),
    )
    found = {signature.name: {name: int(scalars[name]) for name in signature.sizes}}
    names = [*(parameter.name for parameter in signature.parameters), *signature.sizes]
    pending, seen = [(signature.name, [*map(scalars.get, names)])], {signature.name}
    for name, arguments in pending:
        known: dict[SSAValue, Any] = dict(zip(functions[name].args, arguments, strict=False))
        for op in functions[name].body.walk():
            operands = [*map(known.get, op.operands)]
            if isinstance(op, arith.ConstantOp):
                known[op.result] = facts.to_data(op.value)
            elif isinstance(op, image.ScalarOp) and None not in operands:
                known[op.result] = op.OPERATION(*map(np.asarray, operands))
            elif isinstance(op, func.CallOp | RunOp) and (callee := op.callee.string_value()) not in seen:
                seen.add(callee)
                if isinstance(op, func.CallOp):
                    pending.append((callee, operands))
                else:
                    inputs = [*map(type_of, functions[callee].args)]
                    given = zip(sizes_in(inputs), operands[len(inputs) :], strict=True)
                    found[callee] = {size: int(value) for size, value in given if value is not None}
    return found
