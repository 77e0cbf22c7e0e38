"""PNG, JPEG and TIFF, through libvips: it keeps 16 bits, expands palettes and applies EXIF rotations."""

from typing import Any

import numpy as np
import pyvips  # pyright: ignore[reportMissingTypeStubs]

from lamina.errors import Error, diagnostic
from lamina.runtime.arguments import describe_type
from lamina.scalars import Element, Values
from lamina.signature import Parameter

_vips: Any = pyvips
_vips.block_untrusted_set(True)
_vips.cache_set_max(0)

MAX_CHANNELS = 4
_ELEMENTS = {
    "png": ("bool", "u8", "u16"),
    "jpeg": ("u8",),
    "tiff": ("bool", "u8", "i8", "u16", "i16", "u32", "i32", "f32", "f64"),
}
# Without a filter, libvips makes PNG files twice as large, and takes longer.
_OPTIONS: dict[str, dict[str, Any]] = {"png": {"filter": "up", "compression": 3}, "jpeg": {"Q": 95}, "tiff": {}}
_PROFILE = "icc-profile-data"
_DEPTHS = (Element.u8.dtype, Element.u16.dtype)
_CHANNELS = {1: "is gray", 2: "is gray with an alpha channel", 3: "is in colour", 4: "has an alpha channel"}


def decode(data: bytes, path: str, element: Element | None) -> Values:
    """The upright picture as `[H, W]` or `[H, W, C]`, after an axis of pages if it has several.

    A picture of one bit a pixel is `bool` if that is the `element` wanted, and otherwise 0 and 255.
    """
    try:
        image = _vips.Image.new_from_buffer(data, "", fail_on="error")
        if image.interpretation in ("cmyk", "lab", "labq", "labs"):
            cause = f"cannot read {path}: its colours are {image.interpretation.upper()}"
            raise Error(diagnostic(cause, help="save it as RGB or gray"))
        pages = [image]
        pages += [_vips.Image.new_from_buffer(data, "", fail_on="error", page=n) for n in range(1, image.get_n_pages())]
        arrays = [_pixels(page.autorot()) for page in pages]
    except _vips.Error as problem:
        reason = (problem.detail.strip().splitlines() or [problem.message])[0].rpartition(": ")[2]
        way_out = "check that it is a whole PNG, JPEG or TIFF file, with at most 32 bits a sample; or use .npy"
        raise Error(diagnostic(f"cannot read {path}: {reason}", help=way_out)) from None
    if len({(array.shape, array.dtype) for array in arrays}) > 1:
        raise Error(diagnostic(f"cannot read {path}: its pages differ in size or type", help="save one page of it"))
    array = arrays[0] if len(arrays) == 1 else np.stack(arrays)
    is_bilevel = "bits-per-sample" in image.get_fields() and image.get("bits-per-sample") == 1
    return array != 0 if is_bilevel and element is Element.bool else array


def _pixels(image: Any) -> Values:
    channels = () if image.bands == 1 else (image.bands,)
    return image.numpy().reshape(image.height, image.width, *channels)


def profile_of(data: bytes) -> bytes | None:
    """The ICC profile of a picture that `decode` has taken."""
    image = _vips.Image.new_from_buffer(data, "")
    return image.get(_PROFILE) if _PROFILE in image.get_fields() else None


def _image_of(array: Values) -> Any:
    """Left to itself, libvips takes a picture's colour space from its element type, and converts on saving."""
    is_picture = array.dtype.name in ("bool", "uint8", "uint16")
    return _vips.Image.new_from_array(
        array, interpretation=_space(array.dtype, array.shape[2]) if is_picture else "multiband"
    )


def _space(dtype: np.dtype[Any], channels: int) -> str:
    return (("grey16", "rgb16") if dtype == np.uint16 else ("b-w", "srgb"))[channels > 2]


def fit(array: Values, path: str, parameter: Parameter, may_convert: bool) -> Values:
    """The picture with the parameter's axes, or an error that says what is wrong with its channels or its depth."""
    if array.ndim not in (2, 3) or len(parameter.extents) not in (2, 3):
        return array
    picture, wanted = np.atleast_3d(array), parameter.extents[2] if len(parameter.extents) == 3 else 1
    channels = wanted if isinstance(wanted, int) and wanted in _CHANNELS else picture.shape[2]
    if may_convert:
        picture = converted(picture, channels, parameter.element)
    check_channels(picture.shape[2], channels, path, parameter)
    if {picture.dtype, parameter.element.dtype} == {*_DEPTHS}:
        found = Element(picture.dtype.name).name
        cause = f"{path} has another depth: `{parameter.name}` must be {describe_type(parameter)}, found {found}"
        raise Error(diagnostic(cause, help="give --convert, or declare it with a type variable, such as `T`"))
    return picture[..., 0] if len(parameter.extents) == 2 and picture.shape[2] == 1 else picture


def converted(picture: Values, channels: int, element: Element) -> Values:
    """`[H, W, C]` of 8 or 16 bits, with so many channels, and that depth if it is one of those two."""
    if picture.dtype not in _DEPTHS or picture.shape[2] not in _CHANNELS:
        return picture
    white = np.iinfo(picture.dtype).max
    if picture.shape[2] != channels:
        image, needs_alpha = _image_of(picture), channels % 2 == 0
        if image.hasalpha() != needs_alpha:
            image = image.addalpha() if needs_alpha else image.flatten(background=white, max_alpha=white)
        picture = np.atleast_3d(_pixels(image.colourspace(_space(picture.dtype, channels))))
    if element.dtype in _DEPTHS and element.dtype != picture.dtype:
        return np.round(picture * np.float32(np.iinfo(element.dtype).max / white)).astype(element.dtype)
    return picture


def check_channels(found: int, wanted: int, path: str, parameter: Parameter) -> None:
    if wanted != found and found in _CHANNELS:
        name, declared = parameter.name, f"{parameter.element.name}[H, W{f', {found}' if found > 1 else ''}]"
        change = (
            "without its alpha channel" if found in (2, 4) and wanted in (1, 3) else f"so that it {_CHANNELS[wanted]}"
        )
        cause = f"{path} {_CHANNELS[found]}: it has {found} values a pixel, and `{name}` takes {wanted}"
        or_else = "" if parameter.dense else f", or declare `{name}: {declared}`"
        raise Error(diagnostic(cause, help=f"give --convert, or save the image {change}{or_else}"))


def resized(picture: Values, height: int, width: int) -> Values:
    """`[H, W, C]`, resampled with a bicubic kernel that widens where the picture shrinks."""
    rows, columns, channels = picture.shape
    image = _vips.Image.new_from_array(picture, interpretation="multiband")
    # `resize` would enlarge with another kernel, and shift the picture by part of a pixel.
    across, down = (max(new / old, 1) for new, old in ((width, columns), (height, rows)))
    if (across, down) != (1, 1):
        image = image.affine(
            [across, 0, 0, down],
            interpolate=_vips.Interpolate.new("bicubic"),
            idx=0.5,
            idy=0.5,
            odx=-0.5,
            ody=-0.5,
            oarea=[0, 0, max(width, columns), max(height, rows)],
            extend="copy",
            premultiplied=True,
        )
    image = image.reduce(image.width / width, image.height / height, kernel="cubic")
    return image.numpy().reshape(height, width, channels)


def encode(array: Values, path: str, format: str, profile: bytes | None) -> bytes:
    """Refuses an array that the format would change in any way but JPEG's usual loss.

    The ICC profile is left out unless both it and the picture are gray, or both in colour.
    """
    element = Element(array.dtype.name)
    is_picture = array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= MAX_CHANNELS)
    pages = array[np.newaxis] if is_picture else array
    channels = pages.shape[3] if pages.ndim == 4 else 1
    if reason := _obstacle(format, element, pages, is_picture, channels):
        cause = f"cannot write {element.name}{list(array.shape)} to {path}: {format.upper()} {reason}"
        raise Error(diagnostic(cause, help="write a .npy file, which holds any array, or change the pipeline's output"))

    options = _OPTIONS[format] | ({"bitdepth": 1} if element is Element.bool else {})
    if not is_picture:
        options["page_height"] = pages.shape[1]
    try:
        image = _image_of(pages.reshape(-1, pages.shape[2], channels)).copy()
        if profile and array.dtype in _DEPTHS and profile[16:20] == (b"RGB " if channels > 2 else b"GRAY"):
            image.set_type(_vips.GValue.blob_type, _PROFILE, profile)
        return getattr(image, f"{format}save_buffer")(keep="icc", **options)
    except _vips.Error as problem:
        raise Error(f"cannot write {path}: {' '.join(problem.detail.split())}") from None


def _obstacle(format: str, element: Element, pages: Values, is_picture: bool, channels: int) -> str | None:
    if element.name not in _ELEMENTS[format]:
        return f"holds only {', '.join(_ELEMENTS[format])}"
    if not is_picture and (format != "tiff" or pages.ndim not in (3, 4) or channels > MAX_CHANNELS):
        return f"holds {'pages of ' * (format == 'tiff')}[H, W], or [H, W, C] with at most {MAX_CHANNELS} channels"
    if not pages.size:
        return "cannot hold an empty image"
    if format == "jpeg" and channels in (2, 4):
        return "has no alpha channel"
    if element is Element.bool and channels > 1:
        return "holds bool only with one channel"
    return None
