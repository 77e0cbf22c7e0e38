"""Runs a network on sample inputs, and notes on its layers the ranges that their results take."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from lamina import api
from lamina.dialects import facts
from lamina.dialects.tensor.building import Builder
from lamina.dialects.tensor.layers import View
from lamina.dialects.tensor.ops import LayerOp
from lamina.dialects.tensor.types import shape_of
from lamina.errors import Error, diagnostic
from lamina.passes.quantization import marks
from lamina.passes.quantization.quantize import tensors_to_calibrate
from lamina.passes.tensor.rewriting import layers_in
from lamina.quantizing import batches, modules
from lamina.quantizing.batches import Batch
from lamina.quantizing.modules import Machine
from lamina.quantizing.settings import Method, Settings
from lamina.quantizing.statistics import Statistics


@dataclass(frozen=True)
class CalibratePass(ModulePass):
    """Compiles and runs the entry network, and gives `lamina.low`, `lamina.high` and `lamina.mean` to each layer whose
    result `tensor-quantize` may round. An input gets them on a `view` of it.
    """

    name = "tensor-calibrate"
    inputs: tuple[str, ...]
    """A `.npy` file of samples for each of the network's inputs."""
    method: Method = Settings().method
    """How the ranges follow from the values."""
    percentile: float = Settings.percentile
    """For that method, how many in a hundred lie within each end."""
    per_channel: bool = Settings.per_channel
    """Gives each channel its own range."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        settings = Settings(per_channel=self.per_channel, calibration=self.method, percentile=self.percentile)
        samples = batches.calls(facts.signature(op), [tuple(map(batches.mapped_file, self.inputs))])
        calibrate(op, samples, settings, Machine("cpu", api.thread_count(None)), every_sum=True)


def calibrate(
    module: ModuleOp, samples: Iterable[Batch], settings: Settings, machine: Machine, every_sum: bool = False
) -> None:
    with api.compiling():
        wanted = tensors_to_calibrate(layers_in(modules.network_of(module)), every_sum)
        if not (ops := [*map(_marked_layer, wanted)]):
            return
        kernel = machine.kernel(modules.probed(module, [op.result for op in ops]))
    found = [Statistics(_channels(op), settings.method != "min-max") for op in ops]
    for batch in samples:
        for op, statistics, values in zip(ops, found, modules.run(kernel, batch), strict=True):
            with np.errstate(all="ignore"):
                statistics.add(values)
                if not statistics.is_finite:
                    cause = f"the layer `{op.label}` gives NaN or an infinity for the sample inputs"
                    raise Error(diagnostic(cause, help="check that they are scaled as the network expects"))
    for op, statistics in zip(ops, found, strict=True):
        marks.put_ranges(op, statistics.ranges(settings.method, settings.percentile, settings.per_channel))


def _marked_layer(tensor: SSAValue) -> LayerOp:
    if isinstance(owner := tensor.owner, LayerOp):
        return owner
    uses, block = [*tensor.uses], modules.block_of(tensor)
    view = Builder(block, block.first_op, tensor.name_hint or "input").add(View(shape_of(tensor)), tensor)
    for use in uses:
        use.operation.operands[use.index] = view
    return _marked_layer(view)


def _channels(op: LayerOp) -> int:
    shape: Sequence[object] = op.type.shape
    return shape[-1] if len(shape) > 1 and isinstance(shape[-1], int) else 1
