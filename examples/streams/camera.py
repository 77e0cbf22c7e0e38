"""Streams a simulated sensor's frames through camera.lam, and prints the frame rate.

python examples/streams/camera.py [NODE=DEVICE ...]
"""

import itertools
import sys
import time
from pathlib import Path

import numpy as np

import lamina


def profile():
    """What every frame shares. The gamut map is fitted to squeeze the colours that the matrix pushes out of range."""
    points = np.array([*itertools.product([-0.3, 0.5, 1.3], repeat=3)])
    wanted = 0.5 + 0.5 * np.tanh(2 * (points - 0.5))
    distances = np.linalg.norm(points[:, None] - points, axis=-1)
    linear = np.column_stack([points, np.ones(len(points))])
    system = np.block([[distances, linear], [linear.T, np.zeros((4, 4))]])
    fitted = np.linalg.solve(system, np.vstack([wanted, np.zeros((4, 3))]))
    return {
        "matrix": np.float32([[1.6, -0.4, -0.2], [-0.3, 1.5, -0.2], [-0.1, -0.5, 1.6]]),
        "points": np.float32(points),
        "weights": np.float32(fitted[:-4]),
        "affine": np.float32(fitted[-4:]),
        "curve": np.uint8(np.round(255 * np.linspace(0, 1, 4096) ** (1 / 2.2))),
    }


def sensor(count, height=720, width=1280):
    """Pans across noisy colour ramps. As a driver does, it fills the same buffer for every frame."""
    y, x = np.mgrid[:height, : width + 2 * count]
    ramps = np.stack([x / x.max(), y / max(y.max(), 1), 0.5 + 0.5 * np.sin((x + y) / 60)])
    mosaic = 64 + 959 * np.take_along_axis(ramps, (y % 2 + x % 2)[None], 0)[0]
    scene = np.uint16(np.clip(np.random.default_rng(0).normal(mosaic, 8), 0, 1023))
    buffer = np.empty((height, width), np.uint16)
    for frame in range(count):
        buffer[:] = scene[:, 2 * frame : 2 * frame + width]
        yield buffer


def main():
    mapping = dict(word.split("=", 1) for word in sys.argv[1:])
    camera = lamina.load(Path(__file__).with_suffix(".lam"), mapping=mapping)
    times = [time.perf_counter() for _ in camera.stream(sensor(200), **profile())]
    print(f"{(len(times) - 1) / (times[-1] - times[0]):.0f} frames a second, on {camera.mapping}")


if __name__ == "__main__":
    main()
