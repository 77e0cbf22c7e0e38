"""What an OpenCV user would call for the example programs on an OpenCL device. Arrays are `UMat`s.

Each function takes the program's arguments and then a list of its own images, and gives the results.
"""

from typing import Any

import cv2
import numpy as np

import opencv_peers


def _kept(images: list[Any], made: Any) -> list[Any]:
    """So that the next call allocates nothing."""
    images[:] = made
    return images


def gray(img: cv2.UMat, images: list[Any]) -> list[Any]:
    return _kept(images, [cv2.cvtColor(img, cv2.COLOR_RGB2GRAY, *images)])


def gamma(img: cv2.UMat, power: float, images: list[Any]) -> list[Any]:
    curve = np.rint(255 * (np.arange(256) / 255) ** power).astype(np.uint8)
    return _kept(images, [cv2.LUT(img, cv2.UMat(curve), *images)])


def blur(img: cv2.UMat, images: list[Any]) -> list[Any]:
    return _kept(images, [cv2.blur(img, (3, 3), *images, borderType=cv2.BORDER_REPLICATE)])


def box(img: cv2.UMat, images: list[Any]) -> list[Any]:
    return _kept(images, [cv2.blur(img, (3, 3), *images, borderType=cv2.BORDER_CONSTANT)])


def equalize(img: cv2.UMat, images: list[Any]) -> list[Any]:
    return _kept(images, [cv2.equalizeHist(img, *images)])


def harris(img: cv2.UMat, k: float, images: list[Any]) -> list[Any]:
    return _kept(images, [cv2.cornerHarris(img, 3, 3, k, *images)])


def histogram(img: cv2.UMat, images: list[Any]) -> list[Any]:
    """OpenCV has a kernel only for one channel."""
    planes = _kept(images, cv2.split(img, images))
    return [cv2.calcHist([plane], [0], None, [256], [0, 256]) for plane in planes]


def stencil_chain(img: cv2.UMat, rate: float, images: list[Any]) -> list[Any]:
    kernel = rate * opencv_peers.CROSS
    kernel[1, 1] = 1 - 4 * rate
    images += [None] * (2 - len(images))
    for step in range(16):
        img = images[step % 2] = cv2.filter2D(img, -1, kernel, images[step % 2], borderType=cv2.BORDER_REPLICATE)
    return [img]


PEERS = {peer.__name__: peer for peer in (gray, gamma, blur, box, equalize, harris, histogram, stencil_chain)}
