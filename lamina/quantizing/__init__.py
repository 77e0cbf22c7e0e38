"""`lamina.quantize`, `lamina.approximate` and `lamina.fake_quantize`, which import the compiler only when called."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from lamina.errors import Error, diagnostic
from lamina.quantizing.settings import TRIALS, Activations, Method, Settings
from lamina.runtime.program import Program

if TYPE_CHECKING:
    from lamina.quantizing.programs import Approximate


def quantize(
    network: Program,
    batches: Iterable[Any],
    *,
    activations: Activations = Settings.activations,
    per_channel: bool = Settings.per_channel,
    calibration: Method | None = Settings.calibration,
    percentile: float = Settings.percentile,
    equalize: bool | None = Settings.equalize,
    correct_bias: bool = Settings.correct_bias,
    fixed_point: bool = Settings.fixed_point,
) -> "Approximate":
    """A network with the same inputs and outputs, which computes in integers with 8-bit weights.

    It may also be a pipeline that runs a network, whose own stages then prepare the samples and stay as they are.
    `batches` yields typical inputs, each an array, or a tuple or a dictionary of several. It is read once.
    docs/quantization.md explains the options.
    """
    from lamina.quantizing import recipe

    settings = Settings(activations, per_channel, calibration, percentile, equalize, correct_bias, fixed_point)
    return recipe.quantized(network, batches, settings)


def approximate(
    network: Program,
    batches: Iterable[Any],
    budget: float,
    *,
    metric: str | Callable[..., float] = "l2",
    labels: Any = None,
    trials: int = TRIALS,
    **options: Any,
) -> "Approximate":
    """The fastest stand-in for a network that it finds within the budget, as verified on a third of the inputs.

    `metric` is `l1` or `l2`, a relative error; `accuracy`, the points lost on `labels`, or else of agreement with the
    network; or a function of both networks' outputs. `trials` bounds the mixed programs that are compiled. The other
    options are those of `quantize`. The result's `search` lists what was tried.
    """
    from lamina.quantizing.programs import Approximate
    from lamina.quantizing.recipe import Subject
    from lamina.quantizing.search import Goal, Search

    subject = Subject.of(network, Settings.for_search(options))
    found = Search(subject, subject.calls(batches), labels, Goal(budget, metric, trials), lambda _: None).run()
    if not subject.caller:
        return found
    whole = Approximate(subject.whole(found.module), subject.machine)
    whole.search = found.search
    return whole


def fake_quantize(model: Any, batches: Iterable[Any], *, activations: Activations = Settings.activations) -> Any:
    """A copy of a Keras 3 model that rounds as integers would, to be fine-tuned in Keras, saved and loaded by Lamina.

    Its ranges start as those of `batches`, and are trained with the weights.
    """
    Settings(activations)
    try:
        from lamina.quantizing import training
    except ImportError as problem:
        raise Error(diagnostic(f"fine-tuning needs Keras 3: {problem}", help="`pip install keras jax`")) from None
    return training.fake_quantized(model, batches, 8 if activations == "int8" else 16)
