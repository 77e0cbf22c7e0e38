"""A convolution's inner loop is multiply-adds by lanes, and little else."""

import subprocess
import sysconfig
from pathlib import Path

import pytest

from lamina import api, compiler
from lamina.dialects.tensor import layers
from lamina.scalars import F32
from tests.passes.tensor.quantized_networks import I8, Layers
from tests.passes.tensor.test_awkward_networks import source

FILECHECK = Path(sysconfig.get_path("scripts")) / "filecheck"


def in_int8(build, x):
    quantized = Layers(build)
    return quantized.rounded(I8, quantized.conv(x, 16, 3, padding=0))


def in_floats(build, x):
    weights = Layers(build).random.normal(size=(1, 1, 32, 16))
    return build.add(layers.Conv((1, 1), (1, 1), ((0, 0), (0, 0)), 1), x, build.constant(weights, F32))


@pytest.mark.parametrize(
    ("write", "cpu", "product", "lane"),
    [
        (in_int8, "cortex-a76", "sdot", "4b[3]"),
        (in_int8, "generic", "smlal2", "h[7]"),
        (in_floats, "generic", "fmla", "s[3]"),
    ],
)
def test_products_read_lanes(write, cpu, product, lane, tmp_path):
    (path := tmp_path / "net.mlir").write_text(source(write, (1, 10, 10, 32), element=I8 if write is in_int8 else F32))
    assembly = compiler.emit(api.request_for_file(path, None, f"aarch64-linux-gnu:{cpu}", False, None), "asm")
    by_lane = f"CHECK: {product} {{{{.*}}}}.{lane}\nCHECK-NOT: {{{{^.LBB|ld1r|dup}}}}\n"
    ending = "CHECK: fcvtns\nCHECK: sqxtn\n" * (write is in_int8)
    (checks := tmp_path / "checks").write_text(f"{by_lane * 4}CHECK: {{{{b[.]|cbnz}}}}\n{ending}")
    done = subprocess.run([FILECHECK, checks], input=assembly, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
