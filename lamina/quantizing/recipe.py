"""The passes from a float network to a quantized one, in their order."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina import api, compiler
from lamina.dialects import facts
from lamina.dialects.tensor.ops import LayerOp
from lamina.dialects.tensor.quantized import Dequantize
from lamina.errors import Error, diagnostic
from lamina.passes.quantization.approximate import ApproximatePass
from lamina.passes.quantization.equalize import EqualizePass
from lamina.passes.quantization.quantize import QuantizePass
from lamina.passes.quantization.roles import weights_of
from lamina.passes.quantization.to_integers import ToIntegersPass
from lamina.passes.tensor import order
from lamina.passes.tensor.rewriting import layers_in
from lamina.quantizing import batches
from lamina.quantizing.calibration import calibrate
from lamina.quantizing.modules import Machine, network_of
from lamina.quantizing.programs import Approximate
from lamina.quantizing.settings import Settings
from lamina.runtime.artifact import Request
from lamina.runtime.program import Program
from lamina.signature import Signature


class Subject(NamedTuple):
    """A float network with its channels last and its scales folded, and how it is to be quantized and run."""

    module: ModuleOp
    settings: Settings
    machine: Machine

    @staticmethod
    def of(program: object, settings: Settings) -> "Subject":
        if isinstance(program, Approximate):
            raise Error(diagnostic("the network is quantized already", help="start from the float one"))
        if not isinstance(program, Program) or not (origin := program.origin):
            raise Error(f"expected a network from `lamina.load`, found {type(program).__name__}")
        origin.check("quantize the network")
        return Subject.read(origin.request(), origin.threads, settings)

    @staticmethod
    def read(request: Request, threads: int, settings: Settings) -> "Subject":
        with api.compiling():
            name = network_of(module := compiler.settled(request)).sym_name.data
            if any(isinstance(op.layer, Dequantize) for op in layers_in(network_of(module))):
                raise Error(diagnostic(f"`{name}` is quantized already", help="it runs in integers as it is"))
            facts.put(module, facts.STRICT_FP, False)  # rounding to 8 bits makes it pointless
            steps: list[ModulePass] = [*(make() for make in order.TIDYING), *[EqualizePass()] * settings.equalizes]
            compiler.run_passes(module, steps)
        if not (subject := Subject(module, settings, Machine(request.target, threads))).products:
            raise Error(f"`{name}` has nothing to quantize: no convolution or dense layer with finite `f32` weights")
        return subject

    @property
    def signature(self) -> Signature:
        return facts.signature(self.module)

    @property
    def products(self) -> list[LayerOp]:
        return [op for op in layers_in(network_of(self.module)) if weights_of(op) is not None]

    def calibrate(self, samples: Iterable[batches.Batch], every_sum: bool = False) -> None:
        calibrate(self.module, samples, self.settings, self.machine, every_sum)

    def rounding(self) -> list[ModulePass]:
        """The passes that lose accuracy."""
        settings = self.settings
        return [ApproximatePass(), QuantizePass(settings.activations, settings.per_channel, settings.correct_bias)]

    def finished(self, module: ModuleOp) -> Approximate:
        """From a calibrated copy of its own."""
        with api.compiling():
            compiler.run_passes(module, [*self.rounding(), ToIntegersPass(self.settings.fixed_point)])
            return Approximate(module, self.machine)


def quantized(program: Program, samples: Iterable[Any], settings: Settings) -> Approximate:
    subject = Subject.of(program, settings)
    subject.calibrate(batches.calls(subject.signature, samples))
    return subject.finished(subject.module)
