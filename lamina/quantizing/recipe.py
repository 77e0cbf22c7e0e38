"""The passes from a float network to a quantized one, in their order."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina import api, compiler
from lamina.dialects import facts
from lamina.dialects.tensor.building import entry_network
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
from lamina.quantizing import batches, callers
from lamina.quantizing.calibration import calibrate
from lamina.quantizing.modules import Machine, network_of
from lamina.quantizing.programs import Approximate, Compiled
from lamina.quantizing.settings import Settings
from lamina.runtime.artifact import Request
from lamina.runtime.program import Program
from lamina.signature import Signature


class Subject(NamedTuple):
    """A float network with its channels last and its scales folded, and how it is to be quantized and run.

    `caller` is the user's program, if that is a pipeline which runs the network.
    """

    module: ModuleOp
    settings: Settings
    machine: Machine
    caller: ModuleOp | None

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
            facts.put(module := compiler.settled(request), facts.STRICT_FP, False)  # pointless beside 8 bits
            caller = module if callers.runs_network(module) and not entry_network(module) else None
            name = network_of(module := callers.network_alone(caller) if caller else module).sym_name.data
            if any(isinstance(op.layer, Dequantize) for op in layers_in(network_of(module))):
                raise Error(diagnostic(f"`{name}` is quantized already", help="it runs in integers as it is"))
            steps: list[ModulePass] = [*(make() for make in order.TIDYING), *[EqualizePass()] * settings.equalizes]
            compiler.run_passes(module, steps)
        if not (subject := Subject(module, settings, Machine(request.target, threads), caller)).products:
            raise Error(f"`{name}` has nothing to quantize: no convolution or dense layer with finite `f32` weights")
        return subject

    @property
    def signature(self) -> Signature:
        return facts.signature(self.module)

    @property
    def products(self) -> list[LayerOp]:
        return [op for op in layers_in(network_of(self.module)) if weights_of(op) is not None]

    def feeder(self) -> Program | None:
        """The part of the caller that makes the network's inputs."""
        with api.compiling():
            return self.caller and Compiled(callers.feeder(self.caller), self.machine)

    def calls(self, samples: Iterable[Any]) -> Iterator[batches.Batch]:
        """The network's, for inputs of the user's program."""
        if (feeder := self.feeder()) and feeder.signature:
            samples = (feeder(*call) for call in batches.calls(feeder.signature, samples))
        return batches.calls(self.signature, samples)

    def calibrate(self, samples: Iterable[batches.Batch], every_sum: bool = False) -> None:
        calibrate(self.module, samples, self.settings, self.machine, every_sum)

    def rounding(self) -> list[ModulePass]:
        """The passes that lose accuracy."""
        settings = self.settings
        return [ApproximatePass(), QuantizePass(settings.activations, settings.per_channel, settings.correct_bias)]

    def in_integers(self, module: ModuleOp) -> ModuleOp:
        """Rewrites a calibrated copy of its own."""
        with api.compiling():
            compiler.run_passes(module, [*self.rounding(), ToIntegersPass(self.settings.fixed_point)])
            return module

    def finished(self, module: ModuleOp) -> Approximate:
        return Approximate(self.in_integers(module), self.machine)

    def whole(self, network: ModuleOp) -> ModuleOp:
        """The user's program, with this network."""
        with api.compiling():
            return callers.with_network(self.caller, network) if self.caller else network


def quantized(program: Program, samples: Iterable[Any], settings: Settings) -> Approximate:
    subject = Subject.of(program, settings)
    subject.calibrate(subject.calls(samples))
    return Approximate(subject.whole(subject.in_integers(subject.module)), subject.machine)
