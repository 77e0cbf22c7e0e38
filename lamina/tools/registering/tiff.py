"""TIFF, through tifffile, with the spacing from OME's or ImageJ's description or else from the resolution."""

from pathlib import Path
from typing import Any, cast

import numpy as np

from lamina.registration import extra
from lamina.registration.motions import homogeneous
from lamina.registration.pyramids import spacing_of
from lamina.tools import files
from lamina.tools.registering.scans import Scan, millimetres, scan_of

_ROLES = {"C": "channel", "S": "channel", "T": "time"} | dict.fromkeys("XYZIQ", "space")
_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_FOR_SCREENS = (1, 72, 96)  # dots an inch that programs write when they know no better
_RGB, _PALETTE = 2, 3


def library() -> Any:
    return extra.module("tifffile", "a TIFF file")


def read(path: str) -> Scan:
    tifffile = library()
    with tifffile.TiffFile(path) as file:
        series, page = file.series[0], file.pages[0]
        sizes, axes = _sizes(file), series.axes
        if page.compression in tifffile.TIFF.DECOMPRESSORS and page.predictor < 3 and page.photometric != _PALETTE:
            array = series.asarray()
        else:  # libvips has the codecs that tifffile would need another package for
            array = files.read(path, None)
            channels = array.ndim - 2 - (len(file.pages) > 1)
            axes = axes.replace("S", "") + "S" * channels
            array = array.reshape(
                [n for n, axis in zip(series.shape, series.axes, strict=True) if axis != "S"] + [-1] * channels
            )
        has_alpha = page.photometric == _RGB and page.samplesperpixel == 4
    roles = [_ROLES.get(axis, "other") for axis in axes]
    spacing = [
        sizes.get(axis if axis in "XY" else "Z", sizes.get("X", 1))
        for axis, role in zip(axes, roles, strict=True)
        if role == "space"
    ]
    return scan_of(array, roles, homogeneous(np.diag(spacing)) if "X" in sizes else None, path, has_alpha)


def _sizes(file: Any) -> dict[str, float]:
    """Of a pixel along X, Y and Z, as far as the file says. Slices are otherwise taken to be a pixel's width apart."""
    if file.is_ome:
        pixels = _first(library().xml2dict(file.ome_metadata)["OME"]["Image"])["Pixels"]
        stated = [axis for axis in "XYZ" if f"PhysicalSize{axis}" in pixels]
        return {a: pixels[f"PhysicalSize{a}"] * millimetres(pixels.get(f"PhysicalSize{a}Unit", "um")) for a in stated}
    page = file.pages[0]
    imagej: dict[str, Any] = file.imagej_metadata or {}
    unit = imagej.get("unit") or _UNITS.get(page.resolutionunit)
    across, down = page.resolution
    is_stated = "spacing" in imagej or (
        unit and not (unit == "inch" and across == down and round(across) in _FOR_SCREENS)
    )
    if not (is_stated and across > 0 and down > 0):
        return {}
    sizes = {"X": millimetres(unit) / across, "Y": millimetres(imagej.get("yunit", unit)) / down}
    return sizes | (
        {"Z": abs(imagej["spacing"]) * millimetres(imagej.get("zunit", unit))} if "spacing" in imagej else {}
    )


def _first(elements: Any) -> Any:
    return cast(Any, elements)[0] if isinstance(elements, list) else elements


def write(scan: Scan, path: Path) -> None:
    """As OME-TIFF, whose description holds all three spacings."""
    assert scan.to_world is not None
    array, axes, spacing = scan.array, "ZYX"[-scan.rank :], spacing_of(scan.to_world)
    metadata: dict[str, Any] = {f"PhysicalSize{a}": 1e3 * float(n) for a, n in zip(axes, spacing, strict=True)}
    is_rgb = array.shape[scan.rank :] in ((3,), (4,))
    if array.ndim > scan.rank:
        array, axes = (array, axes + "S") if is_rgb else (np.moveaxis(array, -1, 0), "C" + axes)
    # OME has no 64-bit integers and no 16-bit floats.
    array = array.astype(
        {"int64": "f8", "uint64": "f8", "float16": "f4"}.get(array.dtype.name, array.dtype), copy=False
    )
    resolution: dict[str, Any] = {"resolution": tuple(10 / spacing[:-3:-1]), "resolutionunit": "CENTIMETER"}
    photometric = "rgb" if is_rgb else "minisblack"
    library().imwrite(path, array, ome=True, photometric=photometric, metadata={"axes": axes, **metadata}, **resolution)
