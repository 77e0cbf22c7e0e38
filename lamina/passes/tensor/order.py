"""The passes from the level `tensor` to `image`, in their order."""

from collections.abc import Callable

from xdsl.passes import ModulePass

from lamina.passes.quantization.to_integers import ToIntegersPass
from lamina.passes.tensor.choose_layouts import ChooseLayoutsPass
from lamina.passes.tensor.fold_constants import FoldConstantsPass
from lamina.passes.tensor.fold_scales import FoldScalesPass
from lamina.passes.tensor.simplify import SimplifyLayersPass
from lamina.passes.tensor.to_image import TensorToImagePass

TIDYING: list[Callable[[], ModulePass]] = [
    FoldConstantsPass,
    ChooseLayoutsPass,
    FoldConstantsPass,  # which takes the transpositions that have reached constants
    FoldScalesPass,
    SimplifyLayersPass,
]
TO_IMAGE: list[Callable[[], ModulePass]] = [*TIDYING, ToIntegersPass, TensorToImagePass]
