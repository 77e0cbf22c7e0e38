"""OME-Zarr, through zarr: the finest level of the first image, in version 0.4 or 0.5."""

import contextlib
from pathlib import Path
from typing import Any

import numpy as np

from lamina.errors import Error, diagnostic
from lamina.registration.motions import homogeneous
from lamina.registration.pyramids import spacing_of
from lamina.runtime.arguments import is_chunked
from lamina.tools import chunked, files
from lamina.tools.registering.scans import Scan, millimetres, scan_of

_ROLES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}


def library() -> Any:
    return files.zarr_module()


def _group(path: str) -> Any:
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        return library().open_group(Path(path).resolve(), mode="r")
    return None


def _images(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs).get("multiscales")


def is_group(path: str) -> bool:
    return _group(path) is not None


def is_image(path: str) -> bool:
    return (group := _group(path)) is not None and bool(_images(group))


def read(path: str) -> Scan:
    if not (images := _images(group := _group(path))):
        cause = f"cannot read {path}: it is a Zarr group with no OME `multiscales`"
        raise Error(diagnostic(cause, help="name one image or one array inside it"))
    image, dataset = images[0], images[0]["datasets"][0]
    array = group[dataset["path"]]
    # Before version 0.4 an axis was only a name, and before 0.3 there were always five.
    axes: list[Any] = [{"name": axis} if isinstance(axis, str) else axis for axis in image.get("axes", "tczyx")]
    roles = [axis.get("type") or _ROLES.get(axis["name"], "other") for axis in axes]
    steps = [*dataset.get("coordinateTransformations", ()), *image.get("coordinateTransformations", ())]
    scale, shift = np.ones(array.ndim), np.zeros(array.ndim)
    for step in steps:
        if step["type"] not in ("identity", "scale", "translation"):
            raise Error(f"cannot read {path}: it has a transformation of the type {step['type']!r}")
        scale, shift = scale * step.get("scale", 1), shift * step.get("scale", 1) + step.get("translation", 0)
    space, units = np.equal(roles, "space"), np.array([millimetres(axis.get("unit")) for axis in axes])
    to_world = homogeneous(np.diag((scale * units)[space]), (shift * units)[space]) if steps else None
    return scan_of(array, roles, to_world, path)


def write(scan: Scan, path: Path) -> None:
    """Version 0.5, with one level. It has no place for a direction."""
    assert scan.to_world is not None
    has_channels = scan.array.ndim > scan.rank
    axes = [{"name": "c", "type": "channel"}] * has_channels
    axes += [{"name": name, "type": "space", "unit": "millimeter"} for name in "zyx"[-scan.rank :]]
    steps = [
        {"type": "scale", "scale": [1.0] * has_channels + spacing_of(scan.to_world).tolist()},
        {"type": "translation", "translation": [0.0] * has_channels + scan.to_world[:-1, -1].tolist()},
    ]
    image = {"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": steps}]}
    group = library().create_group(path, zarr_format=3, attributes={"ome": {"version": "0.5", "multiscales": [image]}})
    array = np.moveaxis(scan.array, -1, 0) if has_channels else scan.array
    names = [axis["name"] for axis in axes]
    if is_chunked(array):
        chunked.storing(array, path / "0", dimension_names=names).compute()
        chunked.sweep(path)
    else:
        group.create_array("0", data=array, dimension_names=names)
