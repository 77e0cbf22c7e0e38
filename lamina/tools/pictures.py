"""Makes a picture into a network's input. A model does not say what it was trained on, so a default gives a warning."""

import warnings
from typing import NamedTuple

import numpy as np

from lamina.errors import Error, diagnostic
from lamina.runtime.arguments import describe_type
from lamina.scalars import Values
from lamina.signature import Parameter
from lamina.tools import images


class _Scaling(NamedTuple):
    """A value from 0 to 1 becomes `(value - mean) / deviation`."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    is_bgr: bool = False


SCALINGS = {
    "raw": None,
    "unit": _Scaling((0,), (1,)),
    "signed": _Scaling((0.5,), (0.5,)),
    "imagenet": _Scaling((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "caffe": _Scaling((103.939 / 255, 116.779 / 255, 123.68 / 255), (1 / 255,), is_bgr=True),
}
FITS = ("crop", "stretch")
_LAYOUTS = ("NHWC", "NCHW", "NHW")
_USE_NPY = "prepare the array yourself, and give it as a .npy file"


class Preparation(NamedTuple):
    """What the user asked for: one of `SCALINGS`, one of `FITS`, and whether channels and depth may change."""

    pixels: str | None
    fit: str | None
    may_convert: bool

    @property
    def is_for_network(self) -> bool:
        return bool(self.pixels or self.fit)


def as_argument(picture: Values, path: str, parameter: Parameter, asked: Preparation) -> Values:
    if parameter.dense:
        return _as_batch(picture, path, parameter, asked)
    return images.fit(picture, path, parameter, asked.may_convert)


def _as_batch(picture: Values, path: str, parameter: Parameter, asked: Preparation) -> Values:
    """A batch of one, with the parameter's axes, extents and element type."""
    picture = picture[..., np.newaxis] if picture.ndim == 2 else picture
    if picture.ndim > 3 or picture.shape[2] > images.MAX_CHANNELS:
        raise Error(diagnostic(f"{path} has several pages, and a network takes one picture", help=_USE_NPY))
    layout = _layout(picture, path, parameter)
    fixed = {axis: extent for axis, extent in zip(layout, parameter.extents, strict=True) if isinstance(extent, int)}
    channels = fixed.get("C", 1)
    picture = picture.repeat(channels, 2) if (picture.shape[2], channels) == (1, 3) else picture
    picture = images.converted(picture, channels, parameter.element) if asked.may_convert else picture
    images.check_channels(picture.shape[2], channels, path, parameter)
    if not parameter.element.is_float and (picture.dtype != parameter.element.dtype or SCALINGS[asked.pixels or "raw"]):
        cause = f"`{parameter.name}` is {describe_type(parameter)}, so it takes only raw pixels of that type"
        raise Error(diagnostic(cause, help=_USE_NPY))
    picture = _fitted(picture, fixed.get("H"), fixed.get("W"), parameter.name, asked.fit)
    values = _scaled(picture, path, parameter.name, asked.pixels) if parameter.element.is_float else picture
    batch = values[np.newaxis].astype(parameter.element.dtype)
    return batch[..., 0] if layout == "NHW" else batch.transpose([*map("NHWC".index, layout)])


def _layout(picture: Values, path: str, parameter: Parameter) -> str:
    """The channels are the axis with a fixed extent of at most 4. If two have one, the picture's size decides."""

    def takes(layout: str, is_exact: bool = False) -> bool:
        extents = dict(zip(layout, parameter.extents, strict=True))
        fixed = {axis: extent for axis, extent in extents.items() if isinstance(extent, int)}
        if is_exact:
            return all(fixed.get(axis, n) == n for axis, n in zip("HWC", picture.shape, strict=True))
        has_channels = extents.get("C", 1) in range(1, images.MAX_CHANNELS + 1)
        is_wide = "C" in layout or fixed.get("W", int(picture.shape[1])) > images.MAX_CHANNELS
        return has_channels and is_wide and fixed.get("N", 1) == 1 and 0 not in fixed.values()

    found = [layout for layout in _LAYOUTS if len(layout) == len(parameter.extents) and takes(layout)]
    if len(found) > 1:
        found = [layout for layout in found if takes(layout, is_exact=True)]
    if len(found) != 1:
        cause = f"cannot tell how the picture {path} goes into `{parameter.name}`, which is {describe_type(parameter)}"
        rule = "a picture goes into [N, H, W, C], [N, C, H, W] or [N, H, W], where N may be 1 and C is fixed"
        raise Error(diagnostic(cause, help=f"{rule}; otherwise {_USE_NPY}"))
    return found[0]


def _fitted(picture: Values, height: int | None, width: int | None, name: str, fit: str | None) -> Values:
    """An extent that is not fixed keeps the picture's proportions."""
    rows, columns, _ = picture.shape
    scale = max((new / old for new, old in ((height, rows), (width, columns)) if new), default=1)
    height, width = height or _whole(rows * scale), width or _whole(columns * scale)
    if (height, width) == (rows, columns):
        return picture
    if not fit:
        action = f"the middle of the picture is resized to {height} rows of {width} for `{name}`"
        warnings.warn(f"{action}; choose with --fit {'|'.join(FITS)}", stacklevel=1)
    if fit != "stretch":
        kept_rows, kept_columns = _whole(height / scale), _whole(width / scale)
        picture = picture[(rows - kept_rows) // 2 :, (columns - kept_columns) // 2 :][:kept_rows, :kept_columns]
    return images.resized(picture, height, width)


def _whole(extent: float) -> int:
    return max(round(extent), 1)


def _scaled(picture: Values, path: str, name: str, pixels: str | None) -> Values:
    white = np.iinfo(picture.dtype).max if picture.dtype.kind == "u" else None
    if not pixels and white:
        action = (
            f"`{name}` gets the pixels as they are, from 0 to {white}, which the model may not have been trained on"
        )
        warnings.warn(f"{action}; choose with --pixels {'|'.join(SCALINGS)}", stacklevel=1)
    if not (scaling := SCALINGS[pixels or "raw"]):
        return picture
    if not white or len(scaling.mean) not in (1, picture.shape[2]):
        needs = "an input with 3 channels" if white else f"unsigned pixels, but those of {path} are {picture.dtype}"
        raise Error(diagnostic(f"`--pixels {pixels}` needs {needs}", help=_USE_NPY))
    return ((picture[..., ::-1] if scaling.is_bgr else picture) / white - scaling.mean) / scaling.deviation
