"""Recovers known smooth deformations with Lamina's B-splines and with SimpleITK's, and times both."""

import argparse
import math
import time

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

import lamina
from registration import CASES, THREADS

AMPLITUDES = {"camera": 5, "histology": 8, "astronaut": 8, "cell": 5, "brain2mm": 3}  # in pixels, along each axis


def make_case(name: str, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The fixed and moving images, some fixed indices, and the moving ones that match them.

    Each displacement is a product of waves, with a half to one and a half periods along each axis. The indices are
    those that land inside the moving image, and for the brain only those in the head.
    """
    rng = np.random.default_rng([seed, *name.encode()])
    straight, moving = next(make for case, make in CASES.items() if case.startswith(name))()
    axes = np.indices(moving.shape, sparse=True)

    def waves() -> np.ndarray:
        return math.prod(np.sin(2 * np.pi * (rng.uniform(0.5, 1.5) * axis / axis.size + rng.random())) for axis in axes)

    truth = np.array([axis + AMPLITUDES[name] * waves() for axis in axes])
    fixed = ndimage.map_coordinates(straight, truth, order=3, mode="mirror")
    inside = np.all([(places >= 0) & (places <= n - 1) for places, n in zip(truth, fixed.shape, strict=True)], axis=0)
    points = rng.permutation(np.argwhere(inside & (fixed > 0.1 if fixed.ndim == 3 else True)))[:4000]
    fixed, moving = ((image + rng.normal(0, 0.02, image.shape)).astype(np.float32) for image in (fixed, moving))
    return fixed, moving, points, truth[(..., *points.T)].T


def simpleitk(fixed: np.ndarray, moving: np.ndarray, points: np.ndarray) -> tuple[float, np.ndarray]:
    """Mattes mutual information and L-BFGS, on levels whose meshes double from 2 cells to 8, or to 4 in 3-D."""
    start, images = time.perf_counter(), [sitk.GetImageFromArray(image) for image in (fixed, moving)]
    factors = [4, 2, 1] if fixed.ndim == 2 else [2, 1]
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentagePerLevel([min(1, 20000 * n**fixed.ndim / fixed.size) for n in factors], seed=1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsLBFGS2(solutionAccuracy=1e-5, numberOfIterations=40, deltaConvergenceTolerance=1e-3)
    method.SetShrinkFactorsPerLevel(factors)
    method.SetSmoothingSigmasPerLevel([n / 2 for n in factors])
    method.SetInitialTransformAsBSpline(
        sitk.BSplineTransformInitializer(images[0], [2] * fixed.ndim), True, factors[::-1]
    )
    found = method.Execute(*images)
    seconds = time.perf_counter() - start
    return seconds, np.array([found.TransformPoint(point[::-1].tolist())[::-1] for point in points])


def ours(fixed: np.ndarray, moving: np.ndarray, points: np.ndarray) -> tuple[float, np.ndarray]:
    """The second call, since the first may compile."""
    lamina.register(fixed, moving, "bspline")
    start = time.perf_counter()
    found = lamina.register(fixed, moving, "bspline")
    return time.perf_counter() - start, found.locate(points) * (1 if found.converged else math.nan)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="case", help=f"default: all of {', '.join(AMPLITUDES)}")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(THREADS)
    print(f"{'seconds, error in pixels':28}{'start':>6}{'SimpleITK':>18}{'Lamina':>18}{'speed-up':>10}")
    for case in args.cases or AMPLITUDES:
        fixed, moving, points, truth = make_case(case, args.seed)
        results = [method(fixed, moving, points) for method in (simpleitk, ours)]
        cells = (f"{seconds:10.3f}{np.linalg.norm(found - truth, axis=1).mean():8.3f}" for seconds, found in results)
        size, start = "x".join(map(str, fixed.shape)), np.linalg.norm(points - truth, axis=1).mean()
        print(f"{case:12}{size:16}{start:6.1f}{''.join(cells)}{results[0][0] / results[1][0]:10.1f}", flush=True)


if __name__ == "__main__":
    main()
