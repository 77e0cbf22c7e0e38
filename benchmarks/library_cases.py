"""Each pipeline of the standard library, with its arguments and the OpenCV call that does the same."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

import lamina
from lamina.scalars import Element

Arguments = tuple[Any, ...]


@dataclass(frozen=True)
class Filter:
    """The results agree if, within `where`, at most a share `outliers` of them differ by more than `atol`."""

    pipeline: str
    variant: str
    arguments: Callable[[np.ndarray], Arguments]  # from an RGB photograph
    opencv: Callable[..., Any]  # (*arguments, dst), where `dst` is None or what the last call returned
    constants: dict[str, float] = field(default_factory=dict)  # written in a call, where the compiler sees them
    atol: float = 0
    outliers: float = 0
    reordered: Callable[[Any], Any] = lambda result: result  # puts OpenCV's result in the library's order
    where: Any = ...

    @property
    def name(self) -> str:
        return f"{self.pipeline} {self.variant}".strip()

    def compile(self, arguments: Arguments, **options: Any) -> Callable[..., Any]:
        img, text = arguments[0], 'import "std/filters.lam"\n'
        if not self.constants:
            sizes = {"C": 3} if self.pipeline.endswith("_colour") else {}
            return lamina.compile(text, entry=self.pipeline, sizes=sizes, **options)
        element = next(element.name for element in Element if element.dtype == img.dtype)
        image = f"{element}[{', '.join(['H', 'W', '3'][: img.ndim])}]"
        call = ", ".join(["img", *(f"{name}={value}" for name, value in self.constants.items())])
        return lamina.compile(
            f"{text}pipeline call(img: {image}) -> (out: {image}) {{ out = {self.pipeline}({call}) }}", **options
        )

    def agree(self, ours: Any, theirs: Any) -> bool:
        results = (r if isinstance(r, tuple) else (r,) for r in (ours, self.reordered(theirs)))
        for got, want in zip(*results, strict=True):
            if np.shape(got) != np.shape(want):
                return False
            close = (np.abs(np.asarray(got, np.float64) - want) <= self.atol)[self.where]
            if np.count_nonzero(~close) > self.outliers * close.size:
                return False
        return True


def colour(photo: np.ndarray) -> Arguments:
    return (photo,)


def gray(photo: np.ndarray) -> Arguments:
    return (cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY),)


def unit(photo: np.ndarray) -> Arguments:
    return (gray(photo)[0].astype(np.float32) / 255,)


def plus(image: Callable[[np.ndarray], Arguments], *scalars: float) -> Callable[[np.ndarray], Arguments]:
    return lambda photo: (*image(photo), *scalars)


KINDS = {"u8": ("", gray), "rgb": ("_colour", colour), "f32": ("", unit)}


def of_kinds(pipeline: str, variant: str, opencv: Callable[..., Any], extra: Any = (), **rest: Any) -> Iterator[Filter]:
    """For gray bytes, colour bytes and gray floats. `extra` are the other arguments, or a function of the image."""
    for kind, (suffix, image) in KINDS.items():

        def arguments(photo: np.ndarray, image: Any = image) -> Arguments:
            (img,) = image(photo)
            return (img, *(extra(*img.shape[:2]) if callable(extra) else extra))

        tolerance = {"atol": rest.get("atol", 0) / 1000 + 1e-6} if kind == "f32" else {}
        yield Filter(pipeline + suffix, f"{kind} {variant}", arguments, opencv, **rest | tolerance)


def conversions() -> Iterator[Filter]:
    def converted(code: int) -> Callable[..., Any]:
        return lambda img, dst: cv2.cvtColor(img, code, dst=dst)

    def after(code: int) -> Callable[[np.ndarray], Arguments]:
        return lambda photo: (cv2.cvtColor(photo, code),)

    def ycbcr(photo: np.ndarray) -> Arguments:
        """Both chroma channels are the same, since OpenCV has them in the other order."""
        return (np.ascontiguousarray(cv2.cvtColor(photo, cv2.COLOR_RGB2YCrCb)[..., [0, 1, 1]]),)

    def nv12(photo: np.ndarray) -> Arguments:
        even = np.pad(photo, [(0, extent % 2) for extent in photo.shape[:2]] + [(0, 0)])
        return even[..., 1].copy(), even[::2, ::2, ::2].copy()

    def from_nv12(luma: np.ndarray, chroma: np.ndarray, dst: Any) -> Any:
        return cv2.cvtColorTwoPlane(luma, chroma, cv2.COLOR_YUV2RGB_NV12, dst=dst)

    yield Filter("rgb_to_gray", "u8", colour, converted(cv2.COLOR_RGB2GRAY), atol=1)
    yield Filter("rgb_to_gray", "f32", lambda p: (p / np.float32(255),), converted(cv2.COLOR_RGB2GRAY), atol=1e-6)
    yield Filter("gray_to_rgb", "", gray, converted(cv2.COLOR_GRAY2RGB))
    yield Filter("rgb_to_bgr", "", colour, converted(cv2.COLOR_RGB2BGR))
    yield Filter("rgb_to_rgba", "", colour, converted(cv2.COLOR_RGB2RGBA))
    yield Filter("rgba_to_rgb", "", after(cv2.COLOR_RGB2RGBA), converted(cv2.COLOR_RGBA2RGB))
    yield Filter("rgb_to_ycbcr", "", colour, converted(cv2.COLOR_RGB2YCrCb), reordered=lambda r: r[..., [0, 2, 1]])
    yield Filter("ycbcr_to_rgb", "", ycbcr, converted(cv2.COLOR_YCrCb2RGB))
    yield Filter("nv12_to_rgb", "", nv12, from_nv12, atol=1)
    # A hue that rounds the other way at 0 is 179.
    yield Filter("rgb_to_hsv", "", colour, converted(cv2.COLOR_RGB2HSV), atol=1, outliers=1e-3)
    yield Filter("hsv_to_rgb", "", after(cv2.COLOR_RGB2HSV), converted(cv2.COLOR_HSV2RGB), atol=1)


def rotation(height: int, width: int) -> np.ndarray:
    """By ten degrees about the centre, with a slight tilt in the last row."""
    cos, sin = math.cos(math.radians(10)), math.sin(math.radians(10))
    turn, centre = np.array([[cos, -sin], [sin, cos]]), np.array([height - 1, width - 1]) / 2
    return np.float32([*np.column_stack([turn, centre - turn @ centre]), [0.03 / height, 0.05 / width, 1]])


def ripples(height: int, width: int) -> Arguments:
    y, x = np.indices((height, width))
    return np.float32(y + 4 * np.sin(x / 20 + 1)), np.float32(x + 4 * np.cos(y / 30))


def geometry() -> Iterator[Filter]:
    def scaled(factor: float) -> Callable[[int, int], Arguments]:
        return lambda height, width: (math.ceil(factor * height), math.ceil(factor * width))

    def row_first(matrix: np.ndarray) -> np.ndarray:
        return matrix[[1, 0, 2][: len(matrix)]][:, [1, 0, 2]]

    def resize(img: np.ndarray, height: int, width: int, dst: Any, how: int = cv2.INTER_AREA) -> Any:
        return cv2.resize(img, (width, height), dst=dst, interpolation=how)

    yield from of_kinds("resize_area", "x0.4", resize, scaled(0.4), atol=1)
    for name in ("nearest", "linear", "cubic"):
        how = getattr(cv2, f"INTER_{name.upper()}")
        # A position half way between two pixels may round to either.
        tolerance = {"outliers": 0.01} if name == "nearest" else {"atol": 1}

        def remap(img: np.ndarray, rows: np.ndarray, columns: np.ndarray, dst: Any, how: int = how) -> Any:
            return cv2.remap(img, columns, rows, how, dst=dst)

        def warp(img: np.ndarray, matrix: np.ndarray, height: int, width: int, dst: Any, how: int = how) -> Any:
            function = cv2.warpAffine if len(matrix) == 2 else cv2.warpPerspective
            return function(img, row_first(matrix), (width, height), dst=dst, flags=how | cv2.WARP_INVERSE_MAP)

        for factor in (0.6, 1.5):
            opencv = lambda *arguments, how=how: resize(*arguments, how)  # noqa: E731
            yield from of_kinds(f"resize_{name}", f"x{factor}", opencv, scaled(factor), **tolerance)
        yield from of_kinds(f"remap_{name}", "", remap, ripples, **tolerance)
        yield from of_kinds(f"warp_affine_{name}", "", warp, lambda h, w: (rotation(h, w)[:2], h, w), **tolerance)
        yield from of_kinds(f"warp_perspective_{name}", "", warp, lambda h, w: (rotation(h, w), h, w), **tolerance)
    yield from of_kinds("transpose", "", lambda img, dst: cv2.transpose(img, dst=dst))
    yield from of_kinds("flip", "", lambda img, dst: cv2.flip(img, 1, dst=dst))


def smoothing() -> Iterator[Filter]:
    def gaussian(size: int, sigma: float) -> Callable[..., Any]:
        return lambda img, *rest: cv2.GaussianBlur(img, (size, size), sigma, dst=rest[-1])

    def box(size: int) -> Callable[..., Any]:
        return lambda img, *rest: cv2.blur(img, (size, size), dst=rest[-1])

    def bilateral(img: np.ndarray, dst: Any) -> Any:
        return cv2.bilateralFilter(img, 5, 30, 2, dst=dst)

    for size in (3, 5):
        yield from of_kinds(f"gaussian{size}", "", gaussian(size, 0))
        yield from of_kinds(f"median{size}", "", lambda img, dst, size=size: cv2.medianBlur(img, size, dst=dst))
    yield from of_kinds("gaussian", "sigma=1", gaussian(7, 1), constants={"sigma": 1.0}, atol=1)
    yield from of_kinds("gaussian", "any sigma (3)", gaussian(19, 3), (3.0,), atol=2)  # its weights have 8 bits
    yield from of_kinds("box", "radius=2", box(5), constants={"radius": 2}, atol=1)
    yield from of_kinds("box", "any radius (10)", box(21), (10,), atol=1)
    yield from of_kinds("bilateral", "", bilateral, constants={"sigma_value": 30.0, "sigma_space": 2.0}, atol=1)
    yield from of_kinds("pyramid_down", "", lambda img, dst: cv2.pyrDown(img, dst=dst))
    # OpenCV mirrors the first row and column, and repeats the last.
    yield from of_kinds("pyramid_up", "", lambda img, dst: cv2.pyrUp(img, dst=dst), where=np.s_[1:, 1:])


def morphology() -> Iterator[Filter]:
    def morph(operation: int, radius: int) -> Callable[..., Any]:
        square = np.ones((2 * radius + 1,) * 2, np.uint8)
        return lambda img, *rest: cv2.morphologyEx(img, operation, square, dst=rest[-1])

    yield from of_kinds("erode", "radius=1", morph(cv2.MORPH_ERODE, 1), constants={"radius": 1})
    yield from of_kinds("dilate", "any radius (10)", morph(cv2.MORPH_DILATE, 10), (10,))
    for pipeline, operation, radius in [
        ("opening", cv2.MORPH_OPEN, 2),
        ("closing", cv2.MORPH_CLOSE, 3),
        ("morphological_gradient", cv2.MORPH_GRADIENT, 1),
        ("top_hat", cv2.MORPH_TOPHAT, 7),
        ("black_hat", cv2.MORPH_BLACKHAT, 15),
    ]:
        yield Filter(pipeline, f"radius={radius}", gray, morph(operation, radius), {"radius": radius})


def gradients() -> Iterator[Filter]:
    def both(derivative: Callable[..., Any], depth: int) -> Callable[..., Any]:
        return lambda img, dst: tuple(derivative(img, depth, dx, 1 - dx, dst=dst and dst[dx]) for dx in (0, 1))

    def laplacian(depth: int) -> Callable[..., Any]:
        return lambda img, dst: cv2.Laplacian(img, depth, dst=dst)

    def magnitude(img: np.ndarray, dst: Any) -> Any:
        slopes = both(cv2.Sobel, cv2.CV_32F)(img, dst and dst[1:])
        return cv2.magnitude(*slopes, dst and dst[0]), *slopes

    yield Filter("sobel", "", gray, both(cv2.Sobel, cv2.CV_16S))
    yield Filter("scharr", "", gray, both(cv2.Scharr, cv2.CV_16S))
    yield Filter("laplacian", "", gray, laplacian(cv2.CV_16S))
    yield Filter("sobel_float", "", unit, both(cv2.Sobel, cv2.CV_32F), atol=1e-5)
    yield Filter("scharr_float", "", unit, both(cv2.Scharr, cv2.CV_32F), atol=1e-5)
    yield Filter("laplacian_float", "", unit, laplacian(cv2.CV_32F), atol=1e-5)
    yield Filter("gradient_magnitude", "", gray, magnitude, atol=1e-3, reordered=lambda results: results[0])


def measures() -> Iterator[Filter]:
    def threshold(img: np.ndarray, level: float, dst: Any) -> Any:
        return cv2.threshold(img, level, 255, cv2.THRESH_BINARY, dst=dst)[1]

    def adaptive(img: np.ndarray, dst: Any) -> Any:
        return cv2.adaptiveThreshold(img, 255, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY, 15, 3, dst=dst)

    def otsu(img: np.ndarray, dst: Any) -> Any:
        return cv2.threshold(img, 0, 255, cv2.THRESH_OTSU, dst=dst and dst[0])[::-1]

    def histogram(img: np.ndarray, dst: Any) -> Any:
        return cv2.calcHist([img], [0], None, [256], [0, 256], hist=dst)

    yield Filter("threshold", "", plus(gray, 100), threshold)
    yield Filter("adaptive_threshold", "radius=7", gray, adaptive, {"radius": 7, "offset": 3}, outliers=1e-3)
    yield Filter("otsu_threshold", "", gray, otsu)
    yield Filter("integral", "", gray, lambda img, dst: cv2.integral(img, sum=dst))
    yield Filter("integral_float", "", unit, lambda img, dst: cv2.integral(img, sum=dst, sdepth=cv2.CV_64F), atol=1e-6)
    yield Filter("histogram", "", gray, histogram, reordered=np.ravel)
    yield Filter("mean", "", gray, lambda img, dst: cv2.mean(img)[0], atol=1e-9)


FILTERS = [*conversions(), *geometry(), *smoothing(), *morphology(), *gradients(), *measures()]
