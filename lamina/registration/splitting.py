"""`lamina.SplitPair`."""

import math
from collections.abc import Sequence
from typing import Any, cast

from numpy.typing import ArrayLike

from lamina import api
from lamina.errors import Error
from lamina.registration import inputs
from lamina.registration.devices import device_for
from lamina.registration.kernels import Kernels
from lamina.registration.metric import MAX_REGIONS, METRICS, Histogram
from lamina.registration.pyramids import InMemory
from lamina.registration.slabs import SCHEMES, Slabs
from lamina.scalars import MAX_EXTENT


class SplitPair:
    """Two images, cut into slabs across devices, whose mutual information is taken over every pixel.

    With the scheme `host`, a sample that lands outside a device's slab is read from the host's memory. With `lists`,
    it is sent to the device that has its place. A `halo` widens each moving slab by so many pixels each way.
    """

    def __init__(
        self,
        fixed: ArrayLike,
        moving: ArrayLike,
        devices: Sequence[str] = ("cpu",),
        *,
        scheme: str = "host",
        halo: int = 0,
        regions: int = 1,
        threads: int | None = None,
    ) -> None:
        first, second = inputs.images_of(fixed, moving)
        regions = api.integer(regions, "`regions`", 1, MAX_REGIONS)
        self._kernels = Kernels(first.ndim, api.thread_count(threads))
        pixels = [inputs.pixels_of(a, role, False, self._kernels) for a, role in ((first, "fixed"), (second, "moving"))]
        self._slabs = split(pixels[0], pixels[1], devices, scheme, halo, regions)

    @property
    def bytes_moved(self) -> int:
        """In the last evaluation: of the pixels that were read from the host, or of the lists that were sent."""
        return self._slabs.bytes_moved

    def histogram(self, matrix: ArrayLike) -> Histogram:
        """By region, fixed value and moving value, with 2 ** 20 for a pixel. It does not depend on the devices."""
        return self._slabs.histogram(inputs.matrix_of(matrix, self._kernels.rank, "`matrix`"))

    def score(self, matrix: ArrayLike, metric: str = "mi") -> float:
        """Where the matrix takes each fixed index to a moving one."""
        inputs.check_choice(metric, METRICS, "metric")
        if not (joint := self.histogram(matrix)).any():
            raise Error("the images do not overlap under `matrix`, so there is nothing to match")
        return float(self._kernels("weigh")(joint, metric == "nmi")[0])


def split(fixed: InMemory, moving: InMemory, devices: object, scheme: str, halo: int, regions: int) -> Slabs:
    """Checks the user's choices."""
    inputs.check_choice(scheme, SCHEMES, "scheme")
    targets = cast(Sequence[Any], devices) if isinstance(devices, list | tuple) else ()
    most = min(fixed.shape[0], moving.shape[0] - 1)
    if not 0 < len(targets) <= most:
        raise Error(f"`devices` must be a list of 1 to {most} targets, such as 'opencl:0', found {devices!r}")
    found = [device_for(target, fixed.kernels.rank, fixed.kernels.threads) for target in targets]
    return Slabs(fixed, moving, found, scheme, api.integer(halo, "`halo`", 0, MAX_EXTENT), math.isqrt(regions))
