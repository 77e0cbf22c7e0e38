"""Whether the pixels and channels of a row can run as one flat loop."""

from collections.abc import Mapping, Sequence

from lamina.analysis.bounds import Interval
from lamina.analysis.expr import ONE, ZERO, Array, Expr, postorder
from lamina.passes.image.lowering.buffers import Buffer


def is_flat(stage: Array, exprs: Sequence[Expr], x: Expr, c: Expr, buffers: Mapping[Array, Buffer]) -> bool:
    """It can if `x` and `c` appear only as `[..., x + i, c + j]`, in arrays whose pixels hold just those channels.

    Such an element is then also at `[..., i, x * channels + c + j]`. `exprs` are a store's indices and its value.
    """

    def other_parts(array: Array, indices: Sequence[Expr]) -> Sequence[Expr]:
        layout = buffers[array].layout
        interleaved = list(layout.strides[-2:]) == [Interval(*c.args).extent, ONE]
        if interleaved and all(axis < len(indices) - 2 for axis in layout.folds) and c in indices[-1].free:
            return [*indices[:-2], indices[-2] - x, indices[-1] - c]
        return indices

    roots = [*other_parts(stage, exprs[:-1]), exprs[-1]]
    reached = set(postorder(roots, lambda e: other_parts(e.data, e.args) if e.op == "load" else e.args))
    return c.args[0] is ZERO and x not in reached and c not in reached
