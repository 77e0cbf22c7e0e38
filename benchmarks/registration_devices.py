"""Times the metric of every pixel on several devices, by each scheme, and checks its histogram against one device's.

With PoCL, POCL_DEVICES="pthread pthread" makes two devices of the processor.
"""

import argparse
import timeit
from functools import partial

import numpy as np
import skimage.data
from scipy import ndimage

import lamina


def rotation(size: int, degrees: float) -> np.ndarray:
    """About the middle."""
    cos, sin, centre = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), (size - 1) / 2
    return np.array([[cos, -sin, centre * (1 - cos + sin)], [sin, cos, centre * (1 - cos - sin)], [0, 0, 1]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="*", default=["opencl:0", "opencl:1"], help="default: opencl:0 opencl:1")
    parser.add_argument("--size", type=int, default=2048, help="of the square images")
    parser.add_argument("--step", type=int, default=30, help="between the angles, in degrees")
    args = parser.parse_args()
    fixed = ndimage.zoom(skimage.data.camera() / np.float32(255), args.size / 512, order=1)
    split, halo = partial(lamina.SplitPair, fixed, np.sin(1.5 * np.pi * fixed) ** 2), args.size // 8
    pairs = {
        "one device": split(args.devices[:1]),
        "host": split(args.devices, scheme="host"),
        f"host, halo {halo}": split(args.devices, scheme="host", halo=halo),
        "lists": split(args.devices, scheme="lists"),
    }
    print(f"{'ms, MB moved':12}" + "".join(f"{name:>18}" for name in pairs))
    for degrees in range(0, 181, args.step):
        matrix, cells = rotation(args.size, degrees), []
        wanted = pairs["one device"].histogram(matrix)
        for name, pair in pairs.items():
            if not np.array_equal(pair.histogram(matrix), wanted):
                raise SystemExit(f"at {degrees} degrees, the histogram of `{name}` differs from one device's")
            seconds = min(timeit.repeat(partial(pair.histogram, matrix), number=1, repeat=3))
            cells.append(f"{1e3 * seconds:10.1f}{pair.bytes_moved / 1e6:8.1f}")
        print(f"{degrees:4} degrees" + "".join(cells), flush=True)
    print("every histogram equals that of one device")


if __name__ == "__main__":
    main()
