"""NIfTI, through nibabel. Arrays have the file's axes in reverse, as ITK's do, so that the fastest is last."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import recfunctions

from lamina.registration import extra
from lamina.registration.motions import homogeneous
from lamina.tools.registering.scans import Scan, millimetres, scan_of

SUFFIXES = (".nii", ".nii.gz")
_REVERSED = np.eye(4)[[2, 1, 0, 3]]
_FROM_RAS = _REVERSED @ np.diag([-1.0, -1, 1, 1])
_MOST_IN_VERSION_1 = 32767


def library() -> Any:
    return extra.module("nibabel", "a NIfTI file")


def read(path: str) -> Scan:
    image = library().load(path, mmap=False)
    array, header = np.asarray(image.dataobj), image.header
    array = array.reshape(array.shape + (1,) * (5 - array.ndim)).T
    roles = ["other"] * (array.ndim - 5) + ["channel", "time", "space", "space", "space"]
    has_alpha = len(array.dtype.names or ()) == 4
    if array.dtype.names:
        array, roles = recfunctions.structured_to_unstructured(array), [*roles, "channel"]
    if header["sform_code"] or header["qform_code"]:
        to_world = _FROM_RAS @ image.affine @ _REVERSED
    else:
        to_world = homogeneous(np.diag([abs(length) or 1 for length in header["pixdim"][3:0:-1]]))
    to_world[:-1] *= millimetres(header.get_xyzt_units()[0])
    return scan_of(array, roles, to_world, path, has_alpha)


def write(scan: Scan, path: Path) -> None:
    nibabel, to_world = library(), np.eye(4)
    to_world[3 - scan.rank :, 3 - scan.rank :] = scan.to_world
    wider = {"bool": "u1", "float16": "f4"}  # NIfTI has neither
    array = scan.array.astype(wider.get(scan.array.dtype.name, scan.array.dtype), copy=False)
    has_channels = array.ndim > scan.rank
    array = np.moveaxis(array, -1, 0).reshape(-1, *[1] * (4 - scan.rank), *array.shape[:-1]) if has_channels else array
    kind = nibabel.Nifti1Image if max(array.shape) <= _MOST_IN_VERSION_1 else nibabel.Nifti2Image
    image = kind(array.T, affine := np.linalg.inv(_FROM_RAS) @ to_world @ _REVERSED, dtype=array.dtype)
    image.set_qform(affine, "aligned")
    image.header.set_xyzt_units("mm")
    image.header.set_intent("vector" if has_channels else "none")
    image.to_filename(path)
