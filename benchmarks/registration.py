"""Times Lamina beside SimpleITK and elastix on multi-modal registrations of real images whose true answer is known.

The images are scikit-image's samples, and the MNI152 templates that come with nilearn.
A matrix is homogeneous, in NumPy's axis order, and maps a fixed index to the moving index that matches it.
"""

import argparse
import math
import os
import timeit
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from statistics import geometric_mean

import numpy as np
import SimpleITK as sitk
import skimage.data
from numpy.typing import ArrayLike
from scipy import linalg, ndimage

import lamina

THREADS = len(os.sched_getaffinity(0))
GOOD = 0.5  # pixels; a peer that ends further from the truth has failed, and its time does not count

Pair = tuple[np.ndarray, np.ndarray]
Method = Callable[[np.ndarray, np.ndarray, str], np.ndarray]


@cache
def photo(load: Callable[[], np.ndarray], fold: bool) -> Pair:
    """Gray against an intensity map of it that rises and falls, or else red against the negative of blue."""
    rgb = np.atleast_3d(load()) / 255
    gray = rgb.mean(axis=2)
    return (gray, np.sin(1.5 * np.pi * gray) ** 2) if fold else (rgb[..., 0], 1 - rgb[..., 2])


@cache
def brain(millimetres: int) -> Pair:
    """The MNI152 T1 template, and a T2-like image (fluid bright, white matter dark) made from its tissue maps."""
    datasets = import_module("nilearn.datasets")
    t1, gray, white = (getattr(datasets, f"load_mni152_{n}template")(1).get_fdata() for n in ("", "gm_", "wm_"))
    t2 = np.clip((t1 > 0.05) - gray - white, 0, 1) + 0.55 * gray + 0.3 * white
    keep = (slice(0, None, millimetres),) * 3
    return ndimage.gaussian_filter(t1, 0.4 * millimetres)[keep], ndimage.gaussian_filter(t2, 0.4 * millimetres)[keep]


CASES: dict[str, Callable[[], Pair]] = {
    "cell-rigid": partial(photo, skimage.data.cell, fold=True),
    "camera-affine": partial(photo, skimage.data.camera, fold=True),
    "histology-rigid": partial(photo, skimage.data.immunohistochemistry, fold=False),
    "astronaut-affine": partial(photo, skimage.data.astronaut, fold=False),
    "retina-rigid": partial(photo, skimage.data.retina, fold=True),
    "brain2mm-rigid": partial(brain, 2),
    "brain2mm-affine": partial(brain, 2),
    "brain1mm-affine": partial(brain, 1),
}


def make_case(name: str, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fixed image, the moving image (both float32, with noise and a bias field) and the true matrix."""
    rng = np.random.default_rng([seed, *name.encode()])
    fixed, aligned = CASES[name]()
    n, shape = fixed.ndim, np.array(fixed.shape)
    spin = np.triu(rng.normal(size=(n, n)), 1)
    linear = linalg.expm((spin - spin.T) / np.linalg.norm(spin) * np.radians(rng.uniform(5, 15)))
    if name.endswith("affine"):
        linear = linear @ (np.diag(rng.uniform(0.9, 1.1, n)) + np.triu(rng.uniform(-0.04, 0.04, (n, n)), 1))
    truth, centre = np.eye(n + 1), (shape - 1) / 2
    truth[:n, :n], truth[:n, n] = linear, centre - linear @ centre + rng.uniform(-0.1, 0.1, n) * shape
    moving = ndimage.affine_transform(aligned, np.linalg.inv(truth), order=3, mode="mirror" if n == 2 else "constant")

    def acquire(image: np.ndarray) -> np.ndarray:
        axes = np.indices(image.shape, sparse=True)
        bias = math.prod(1 + 0.05 * np.cos(np.pi * axis / axis.size + rng.uniform(0, 2 * np.pi)) for axis in axes)
        return np.ascontiguousarray(image * bias + rng.normal(0, 0.02, image.shape), np.float32)

    return acquire(fixed), acquire(moving), truth


def mean_error(found: np.ndarray, truth: np.ndarray, shape: tuple[int, ...]) -> float:
    """The mean distance in pixels between where two matrices send a grid that spans the fixed image."""
    grid = np.meshgrid(*(np.linspace(0, extent - 1, 33) for extent in shape), [1.0])
    error = np.linalg.norm((np.asarray(found) - truth) @ np.reshape(grid, (len(grid), -1)), axis=0).mean()
    return float(error) if np.isfinite(error) else math.inf


def matrix_of(transform_point: Callable[[list[float]], ArrayLike], n: int) -> np.ndarray:
    """The matrix of an ITK transform, whose points have their axes in the reverse of NumPy's order."""
    origin, *ends = (np.array(transform_point(p[::-1].tolist()))[::-1] for p in np.eye(n + 1, n, -1))
    return np.vstack([np.column_stack([*(end - origin for end in ends), origin]), np.eye(n + 1)[n]])


def simpleitk(fixed: np.ndarray, moving: np.ndarray, transform: str) -> np.ndarray:
    """Mattes mutual information on 10,000 samples a level of a binned pyramid; in 2-D, after a coarse grid search."""
    n, unit = fixed.ndim, 3 / max(fixed.shape)  # at this spacing, angles and shifts move pixels about equally
    pyramid = [[sitk.GetImageFromArray(fixed), sitk.GetImageFromArray(moving)]]
    for image in pyramid[0]:
        image.SetSpacing([unit] * n)
    while min(pyramid[0][0].GetSize()) >= 40:
        pyramid.insert(0, [sitk.BinShrink(image, [2] * n) for image in pyramid[0]])
    found = sitk.Euler2DTransform() if n == 2 else sitk.Euler3DTransform()
    found.SetCenter([(extent - 1) / 2 * unit for extent in fixed.shape[::-1]])
    first = [("grid", pyramid[0])] * (n == 2) + [("rigid", pyramid[0])]
    for stage, images in first + [(transform, images) for images in pyramid]:
        if stage == "affine":
            found = sitk.AffineTransform(found.GetMatrix(), found.GetTranslation(), found.GetCenter())
        method, pixel = sitk.ImageRegistrationMethod(), images[0].GetSpacing()[0]
        method.SetMetricAsMattesMutualInformation(32)
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentage(min(1, 10000 / images[0].GetNumberOfPixels()), seed=1)
        method.MetricUseFixedImageGradientFilterOff()  # these filter whole images, for gradients at a few samples
        method.MetricUseMovingImageGradientFilterOff()
        if stage == "grid":
            method.SetOptimizerAsExhaustive([3, 3, 3], 0.25 / 3)
            method.SetOptimizerScales([1, 1, 1])
        else:
            method.SetOptimizerAsRegularStepGradientDescent(pixel, 0.01 * pixel, 200, 0.6, 1e-10)
        method.SetInitialTransform(found, inPlace=True)
        method.Execute(*images)
    return matrix_of(lambda index: np.divide(found.TransformPoint([i * unit for i in index]), unit), n)


def elastix(fixed: np.ndarray, moving: np.ndarray, transform: str) -> np.ndarray:
    """elastix's default parameter map, with a deeper pyramid for large images and no resampling of the result."""
    itk = import_module("itk")
    parameters = itk.ParameterObject.New()
    levels = max(4, int(math.log2(min(fixed.shape) / 6)))
    parameters.AddParameterMap(parameters.GetDefaultParameterMap(transform, levels))
    parameters.SetParameter("WriteResultImage", "false")
    method = itk.ElastixRegistrationMethod.New(itk.image_view_from_array(fixed), itk.image_view_from_array(moving))
    method.SetParameterObject(parameters)
    method.SetNumberOfThreads(THREADS)
    method.Update()
    return matrix_of(method.GetCombinationTransform().TransformPoint, fixed.ndim)


def ours(fixed: np.ndarray, moving: np.ndarray, transform: str) -> np.ndarray:
    """A result in doubt counts as a failure, wherever it lies."""
    found = lamina.register(fixed, moving, transform)
    return found.matrix if found.converged else found.matrix * math.nan


def measure(method: Method, fixed: np.ndarray, moving: np.ndarray, kind: str, truth: np.ndarray) -> tuple[float, float]:
    """The best of three times after a warm-up call, and the error, which is infinite for a peer that gives up."""
    try:
        error = mean_error(method(fixed, moving, kind), truth, fixed.shape)
    except RuntimeError:
        return math.nan, math.inf
    return min(timeit.repeat(partial(method, fixed, moving, kind), number=1, repeat=3)), error


def race(cases: list[str], seed: int) -> None:
    methods: dict[str, Method] = {"SimpleITK": simpleitk, "elastix": elastix, "Lamina": ours}
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(THREADS)
    print(f"{'seconds, error in pixels':32}{'start':>6}" + "".join(f"{name:>18}" for name in methods))
    speedups, errors = [], []
    for case in cases:
        fixed, moving, truth = make_case(case, seed)
        *peers, own = results = [measure(m, fixed, moving, case.split("-")[1], truth) for m in methods.values()]
        start, size = mean_error(np.eye(len(truth)), truth, fixed.shape), "x".join(map(str, fixed.shape))
        print(f"{case:18}{size:14}{start:6.1f}" + "".join(f"{s:10.4f}{e:8.3f}" for s, e in results), flush=True)
        errors.append(own[1])
        if times := [seconds for seconds, error in peers if error < GOOD]:
            speedups.append(min(times) / own[0])
    summary = f"{geometric_mean(speedups):.2f} ({min(speedups):.2f})" if speedups else "none"
    print(f"speed-up, geomean (worst): best peer {summary}; worst error {max(errors):.3f} px")


def survey(cases: list[str], seeds: range) -> None:
    """Lamina's errors alone."""
    every = []
    for case in cases:
        made = (make_case(case, seed) for seed in seeds)
        errors = [
            mean_error(ours(fixed, moving, case.split("-")[1]), truth, fixed.shape) for fixed, moving, truth in made
        ]
        print(f"{case:18}median {np.median(errors):.3f} px, worst {max(errors):.3f} px", flush=True)
        every += errors
    print(f"{sum(error < GOOD for error in every)} of {len(every)} converged to under {GOOD} px")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="case", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, metavar="N", help="gives only Lamina's errors, over N seeds from that one")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    if args.seeds:
        survey(args.cases or [*CASES], range(args.seed, args.seed + args.seeds))
    else:
        race(args.cases or [*CASES], args.seed)


if __name__ == "__main__":
    main()
