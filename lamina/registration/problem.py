"""What the steps of one registration share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lamina.registration.metric import Metric
from lamina.registration.motions import Floats
from lamina.registration.pyramids import Pyramid

_SAMPLES_PER_REGION = 512


class Problem(NamedTuple):
    """Each image lies in a space of its own, with its middle at 0, and the finest pixels that both have 1 unit wide.

    A *pose* is a matrix from the fixed image's space to the moving one's. `fixed_to_space` and `moving_to_space` take
    the indices of the images as they were given: the pyramids hold only the boxes around their masks.
    """

    fixed: Pyramid
    moving: Pyramid
    fixed_to_space: Floats
    moving_to_space: Floats
    unmoved: Floats  # the poses in which nothing has moved: by the images' middles, or by their places in the world
    top: int  # the level on which the search starts
    metric: Metric
    regions: int  # the most that the metric may have
    random: np.random.Generator
    report: Callable[[str], None]  # is told of each step

    def cuts_for(self, samples: int) -> int:
        """How often to halve the fixed image, so that each region's histogram has enough samples."""
        return max(min(samples // _SAMPLES_PER_REGION, self.regions).bit_length() - 1, 0)
