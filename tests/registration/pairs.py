"""Pairs of images whose true alignment is known."""

import functools
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import linalg, ndimage

ROOT = Path(__file__).parents[2]
IN_ONE_PROCESS = pytest.mark.xdist_group("registration")  # so that each kernel is compiled once


@functools.cache
def photo():
    return np.asarray(Image.open(ROOT / "examples/quickstart/coffee.jpg").convert("L").reduce(2)) / 255


def blobs(shape, width=3, seed=0):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), width)
    return (field - field.min()) / np.ptp(field)


def motion(shape, degrees=0, shift=0, scale=1):
    """About the middle. In 3-D, `degrees` has an angle for each plane."""
    rank, centre = len(shape), (np.array(shape) - 1) / 2
    spin = np.zeros((rank, rank))
    spin[np.triu_indices(rank, 1)] = np.radians(degrees)
    matrix = np.eye(rank + 1)
    matrix[:-1, :-1] = linalg.expm(spin - spin.T) * scale
    matrix[:-1, -1] = centre - matrix[:-1, :-1] @ centre + shift
    return matrix


def other_modality(image):
    """An intensity map that rises and falls."""
    return np.sin(1.3 * np.pi * image) ** 2


def noisy(image, seed=0):
    return (image + np.random.default_rng(seed).normal(0, 0.01, image.shape)).astype(np.float32)


def pair(image, truth):
    return noisy(image), noisy(ndimage.affine_transform(other_modality(image), np.linalg.inv(truth), order=1), 1)


def bent(image, amplitude):
    """A fixed and a moving image, and the moving index that matches each fixed one."""
    lines = [2 * np.pi * line / line.size for line in np.indices(image.shape, sparse=True)]
    waves = [amplitude * np.sin(lines[axis - 1] + axis) * np.cos(0.7 * lines[axis]) for axis in range(image.ndim)]
    truth = np.indices(image.shape) + np.array(np.broadcast_arrays(*waves))
    fixed = ndimage.map_coordinates(image, truth, order=1, mode="mirror")
    return noisy(fixed), noisy(other_modality(image), 1), np.moveaxis(truth, 0, -1)


def error(matrix, truth, shape):
    """The mean distance between where two matrices take the fixed image's points."""
    grid = np.meshgrid(*(np.linspace(0, extent - 1, 9) for extent in shape), [1.0])
    return np.linalg.norm((matrix - truth) @ np.reshape(grid, (len(grid), -1)), axis=0).mean()
