import io
import subprocess

import numpy as np
import pytest
from xdsl.context import Context
from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr, VectorType, f16, f32, f64, i1, i8, i64

from lamina.dialects.upstream import ExactParser, ExactPrinter


def through_mlir_opt(text):
    module = f"module attributes {{lamina.constant = {text}}} {{}}"
    printed = subprocess.run(["mlir-opt-22"], input=module, capture_output=True, text=True, check=True).stdout
    return printed[printed.index("dense<") :]


@pytest.mark.parametrize("relay", [str, pytest.param(through_mlir_opt, marks=pytest.mark.mlir_opt)])
@pytest.mark.parametrize("count", [1, 200, 1000])
@pytest.mark.parametrize("element", [i1, i8, i64, f16, f32, f64], ids=str)
def test_any_bits_round_trip(element, count, relay):
    random = np.random.default_rng(count)
    data = random.bytes(count * element.compile_time_size)
    if element == i1:
        dense = DenseIntOrFPElementsAttr.from_list(VectorType(i1, [count]), [byte & 1 for byte in data])
    else:
        dense = DenseIntOrFPElementsAttr(VectorType(element, [count]), BytesAttr(data))
    ExactPrinter(text := io.StringIO()).print_attribute(dense)
    assert ExactParser(Context(), relay(text.getvalue())).parse_attribute() == dense
