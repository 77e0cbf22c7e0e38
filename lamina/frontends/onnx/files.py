"""Reads a model's file, and its tensors from there or from files in its folder."""

import math
import os
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import SparseTensorProto, TensorProto, numpy_helper

from lamina.dialects.checks import expect, fail
from lamina.dialects.tensor.building import Unfit
from lamina.errors import Error, diagnostic
from lamina.runtime import cache
from lamina.scalars import Element, Values

ELEMENTS: dict[int, Element] = {onnx.helper.np_dtype_to_tensor_dtype(element.dtype): element for element in Element}
_MOST_WHEN_SPARSE = 2**28


class Unsupported(Exception):
    """The model is sound, but has something that Lamina lacks. The text completes "`Op` with ..."."""


def element_for(code: int) -> Element:
    expect(code in TensorProto.DataType.values()[1:], "an element type", code)
    if code not in ELEMENTS:
        raise Unsupported(f"the type {TensorProto.DataType.Name(code).lower()}")
    return ELEMENTS[code]


class ModelFile:
    def __init__(self, path: str) -> None:
        self.path, self.digests = path, dict[str, str]()
        try:
            self.model = onnx.ModelProto.FromString(Path(path).read_bytes())
        except OSError as problem:
            raise Error(f"cannot read {path}: {problem.strerror}") from None
        except (DecodeError, UnicodeDecodeError):
            self.model = onnx.ModelProto()
        if not self.model.graph.output or not self.model.opset_import:
            raise Error(diagnostic(f"{path} is not a whole ONNX model", help="it may have been cut off or damaged"))

    def values(self, tensor: TensorProto | SparseTensorProto) -> Values:
        expect(all(extent >= 0 for extent in tensor.dims), "extents that are not negative", list(tensor.dims))
        if isinstance(tensor, SparseTensorProto):
            return self._filled_in(tensor)
        dtype, count = element_for(tensor.data_type).dtype, math.prod(tensor.dims)
        try:
            if tensor.data_location == TensorProto.EXTERNAL:
                data = self._external(tensor, count * dtype.itemsize)
                values = np.frombuffer(data, dtype.newbyteorder("<")).reshape(tuple(tensor.dims))
            else:
                values = numpy_helper.to_array(tensor)
        except ValueError:
            fail(f"{count} values for the shape {list(tensor.dims)}", "another number")
        return values.view(np.uint8) != 0 if dtype.kind == "b" else values

    def _filled_in(self, tensor: SparseTensorProto) -> Values:
        count, shape = math.prod(tensor.dims), tuple(tensor.dims)
        expect(count <= _MOST_WHEN_SPARSE, f"at most {_MOST_WHEN_SPARSE:,} elements in a sparse tensor", count)
        values, places = self.values(tensor.values), self.values(tensor.indices)
        try:
            dense = np.zeros(shape, values.dtype)
            dense[np.unravel_index(places, shape) if places.ndim == 1 else tuple(places.T)] = values
        except (IndexError, TypeError, ValueError):
            fail(f"an index within {list(shape)} for each value", "others")
        return dense

    def _external(self, tensor: TensorProto, length: int) -> bytes:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location, offset = entries.get("location", ""), str(entries.get("offset", 0))
        expect(offset.isdecimal(), "an offset into its file", repr(offset))
        expect(entries.get("length", str(length)) == str(length), f"a length of {length} bytes", entries.get("length"))
        path = self._beside(location)
        try:
            with open(path, "rb") as file:
                size = os.fstat(file.fileno()).st_size
                expect(int(offset) + length <= size, f"{int(offset) + length} bytes in {location}", size)
                if path not in self.digests:
                    self.digests[path] = cache.of_file(path)
                file.seek(int(offset))
                return file.read(length)
        except OSError as problem:
            raise Unfit(f"cannot be read from {location}: {problem.strerror}") from None

    def _beside(self, location: str | bytes) -> str:
        """The absolute path, with links left as they are so that the cache follows them."""
        if not isinstance(location, str) or not location or "\0" in location:
            fail("the name of a file", repr(location))
        folder = Path(os.path.realpath(os.path.dirname(self.path)))
        path = folder / location
        is_plain = not os.path.isabs(location) and ".." not in Path(location).parts
        if not is_plain or not Path(os.path.realpath(path)).is_relative_to(folder):
            cause = f"is in {location}, which is not a path within the model's folder"
            raise Unfit(diagnostic(cause, help="keep external data beside the model, as files and not as links"))
        if not os.path.isfile(path):
            raise Unfit(f"is in {location}, and there is no such file beside the model")
        return str(path)
