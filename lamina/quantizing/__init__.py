"""`lamina.quantize`. The compiler is imported only when it is called."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from lamina.quantizing.settings import Activations, Method, Settings
from lamina.runtime.program import Program

if TYPE_CHECKING:
    from lamina.quantizing.programs import Approximate


def quantize(
    network: Program,
    batches: Iterable[Any],
    *,
    activations: Activations = Settings.activations,
    per_channel: bool = Settings.per_channel,
    calibration: Method = Settings.calibration,
    percentile: float = Settings.percentile,
    equalize: bool | None = Settings.equalize,
    correct_bias: bool = Settings.correct_bias,
    fixed_point: bool = Settings.fixed_point,
) -> "Approximate":
    """A network with the same inputs and outputs, which computes in integers with 8-bit weights.

    `batches` yields typical inputs, each an array, or a tuple or a dictionary of several. It is read once.
    docs/quantization.md explains the options.
    """
    from lamina.quantizing import recipe

    settings = Settings(activations, per_channel, calibration, percentile, equalize, correct_bias, fixed_point)
    return recipe.quantized(network, batches, settings)
