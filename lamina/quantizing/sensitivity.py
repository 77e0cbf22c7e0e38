"""Finds what each layer's approximations cost at the network's output, with a single compile.

That program takes an error to add to each layer's result. The errors themselves come from evaluating the one layer in
NumPy. Errors of one family, rounding or skipping, are taken to grow alike on the way, so a layer needs two runs.
"""

import math
from collections.abc import Sequence

import numpy as np

from lamina import api, compiler
from lamina.dialects.tensor.ops import LayerOp
from lamina.dialects.tensor.types import type_of
from lamina.passes.quantization.approximate import with_epilogue
from lamina.quantizing import modules
from lamina.quantizing.batches import Batch
from lamina.quantizing.choices import Choice, tunable_layers
from lamina.quantizing.modules import Machine
from lamina.quantizing.recipe import Subject
from lamina.scalars import Values

_MOST_CALLS = 3


class Sensitivity:
    def __init__(self, subject: Subject, calls: Sequence[Batch]) -> None:
        self._subject, self._ops = subject, tunable_layers(subject.module)
        self._sizes = modules.sizes_for(subject.module, calls[0])
        self._calls = [call for call in calls if modules.sizes_for(subject.module, call) == self._sizes][:_MOST_CALLS]
        ends, returned = [with_epilogue(op)[-1].result for op in self._ops], modules.outputs_of(subject.module)
        with api.compiling():
            probe = modules.probed(subject.module, [*(op.operands[0] for op in self._ops), *returned], ends)
        self._probe = subject.machine.kernel(probe)
        self._zeros = [np.zeros(type_of(end).with_sizes(self._sizes).fixed_shape, np.float32) for end in ends]
        self._exact = [modules.run(self._probe, (*call, *self._zeros)) for call in self._calls]
        self._signal = sum(_power(each) for shown in self._exact for each in shown[len(ends) :])

    def errors(self, op: LayerOp, choices: Sequence[Choice]) -> dict[Choice, float]:
        """The square of the output's relative error, if just that layer has each choice."""
        place, exact = self._ops.index(op), self._results(op, Choice())
        gains, found = dict[bool, float](), dict[Choice, float]()
        for choice in choices:
            errors = [a - b for a, b in zip(self._results(op, choice), exact, strict=True)]
            if (local := sum(map(_power, errors))) and (family := bool(choice.approximation)) not in gains:
                gains[family] = self._at_output(place, errors) / local
            found[choice] = local and local * gains[bool(choice.approximation)] / (self._signal or 1)
        return {choice: math.inf if math.isnan(error) else error for choice, error in found.items()}

    def _results(self, op: LayerOp, choice: Choice) -> list[Values]:
        with api.compiling():
            module = modules.excerpt(with_epilogue(op), self._sizes)
            choice._replace(precision=choice.precision or "fp32").mark(tunable_layers(module)[0])
            compiler.run_passes(module, self._subject.rounding())
        kernel, place = Machine("reference", 1).kernel(module), self._ops.index(op)
        return [modules.run(kernel, [shown[place]])[0] for shown in self._exact]

    def _at_output(self, place: int, errors: Sequence[Values]) -> float:
        total, count = 0.0, len(self._ops)
        for call, error, exact in zip(self._calls, errors, self._exact, strict=True):
            found = modules.run(self._probe, (*call, *self._zeros[:place], error, *self._zeros[place + 1 :]))
            total += sum(_power(a.astype(np.float64) - b) for a, b in zip(found[count:], exact[count:], strict=True))
        return total


def _power(values: Values) -> float:
    return float(np.square(values, dtype=np.float64).sum())
