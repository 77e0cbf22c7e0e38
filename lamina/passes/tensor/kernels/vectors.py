"""Stages whose channels, the last axis, are taken in whole vectors, and how their loops are shared out."""

from collections.abc import Callable, Mapping

from lamina.analysis.algebra import apply, floordiv
from lamina.analysis.expr import ZERO, Expr, load
from lamina.analysis.stages import Stage
from lamina.dialects.tensor.dims import Dim
from lamina.integers import power_of_two_below
from lamina.passes.image.directing import Directives
from lamina.passes.tensor.kernels.kernel import Kernel
from lamina.scalars import F32, Element

FEWEST_LANES = 4
_MANY_IMAGES = 8
_ROUNDS_TO_STEAL = 64  # fewer are cut once for each thread, since the pieces would be uneven


def width_for(kernel: Kernel, channels: Dim, most_vectors: int = 1) -> int | None:
    """The most lanes that divide the channels, unless they are too few to be worth it."""
    widths = (1 << bits for bits in reversed(range((kernel.lanes * most_vectors).bit_length())))
    usable = (n for n in widths if n >= min(FEWEST_LANES, kernel.lanes) and isinstance(channels, int) and channels > 0)
    return next((n for n in usable if channels % n == 0), None)


def vectors_to_fill(element: Element) -> int:
    """How many times as many lanes as of `f32` a register holds of it."""
    return max(F32.dtype.itemsize // element.dtype.itemsize, 1)


def channel_stage(
    kernel: Kernel,
    label: str,
    axes: Mapping[str, Dim],
    channels: Dim,
    width: int,
    value: Callable[..., Expr],
    element: Element | None = None,
) -> Stage:
    """`value` takes the other indices and then the channel, whose loops are `vector` and `lane`."""

    def in_vectors(*indices: Expr) -> Expr:
        return value(*indices[:-2], indices[-2] * width + indices[-1])

    stage = kernel.stage(label, {**axes, "vector": channels // width, "lane": width}, in_vectors, element)
    in_lanes(kernel, stage)
    return stage


def at_channel(stage: Stage, *point: Expr | int) -> Expr:
    """An element of such a stage."""
    (*_, width), (*others, channel) = stage.extents or [ZERO], map(ZERO.like, point)
    return load(stage, (*others, floordiv(channel, width), apply("mod", channel, width)))


def in_lanes(kernel: Kernel, stage: Stage) -> Directives:
    written = kernel.schedule(stage)
    return written.unroll("lane") if kernel.target.scalar else written.vectorize("lane")


def in_any_lanes(kernel: Kernel, stage: Stage, loop: str, rounds: int) -> None:
    """For a loop whose last vector may overlap the one before."""
    if (lanes := min(kernel.lanes, power_of_two_below(rounds))) > 1:
        kernel.schedule(stage).vectorize(loop, lanes)


def shared_out(kernel: Kernel, stage: Stage, loop: str, rounds: int) -> Directives:
    """Threads take pieces of the loop. The loop over the pieces is `task`."""
    return kernel.schedule(stage).distribute(loop, "task", loop, *[1] * (rounds < _ROUNDS_TO_STEAL))


def threaded_axis(kernel: Kernel, axes: Mapping[str, Dim]) -> tuple[str, int]:
    """The first that is long, or else the longest; and its likely extent."""
    likely = {name: kernel.likely(extent) for name, extent in axes.items()}
    name = max(likely, key=lambda name: min(likely[name], _MANY_IMAGES - 1))
    return name, likely[name]
