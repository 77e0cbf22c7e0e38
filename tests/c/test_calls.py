"""A library's functions give what Python's calls give, for every kind of argument and failure."""

import numpy as np
import pytest

import lamina
from lamina.backends.llvm import architectures
from lamina.backends.llvm.c import cpu_check
from tests.c.linked import ARM, ARM_WITH_DOT_PRODUCTS, HOST, Linked, Machine, shell
from tests.programs.support import EXAMPLES

pytestmark = pytest.mark.c

EVERY_KIND = """
pipeline kinds(int: f16[I, W], on: bool, class: i8, index: u16, big: i64, half: f16, scale: f32, fine: f64) -> (
    errno: f64[i32(I * scale), (W + index) // 2 if on else 1], count: i64, seen: bool[I]) {
  assert class != 7, "seven is \\"unlucky\\" */ é"
  total = sum(int[y, x] for y in range(I) for x in range(W))
  errno[y, x] = fine * x + total + half + class * y
  count = big + index + class
  seen[y] = any(int[y, x] > 4 for x in range(W))
}
"""


@pytest.mark.parametrize("machine", [HOST._replace(target="cpu:x86-64"), ARM], ids=["host", "arm"])
def test_every_kind_of_argument(machine, tmp_path):
    linked, reference = Linked(EVERY_KIND, machine, tmp_path), lamina.compile(EVERY_KIND, target="reference")
    for shape in (3, 4), (0, 4), (3, 0):
        given = [np.arange(np.prod(shape), dtype=np.float16).reshape(shape), True, -3, 40000, 1 << 40, 0.1, 1.5, 0.25]
        for found, wanted in zip(linked(*given), reference(*given), strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-6, strict=True)
    given[2] = 7
    with pytest.raises(lamina.Error, match=r'(?s)seven is "unlucky" \*/ é.*program.lam:4'):
        linked(*given)
    shell(f"{machine.cxx} -fsyntax-only -include complex.h -include errno.h -x c++ call.h", tmp_path)
    shell(f"{machine.cc} -fsyntax-only -include complex.h -include errno.h -x c call.h", tmp_path)


def run_c(command, folder, program, body, flags=""):
    command(f"compile {program} -o p.o")
    headers = "".join(f"#include <{name}.h>\n" for name in ("assert", "stdlib", "string"))
    (folder / "main.c").write_text(f'{headers}#include "p.h"\n{body}')
    shell(f"cc -Wall -Werror -fsanitize=address main.c p.o -lm -pthread {flags} -o main && ./main", folder)


def test_each_failed_allocation_is_an_error_code_and_leaks_nothing(command, tmp_path):
    program = """
    pipeline p(img: i32[H, W], cut: i32) -> (out: i32[H - cut, W]) {
      down: i64[H, W]
      down[y, x] = img[y, x]
      down[y, x] += down[y - 1, x] for y in range(1, H)
      out[y, x] = down[y, x] + down[H - 1, W - 1 - x]
    }"""
    body = """
    static int allowed;
    void *__real_malloc(size_t);
    void *__wrap_malloc(size_t size) { return allowed-- > 0 ? __real_malloc(size) : NULL; }
    int main(void) {
      int32_t a[] = {1, 2, 3, 4}, code, failures = 0;
      while (allowed = failures, (code = p(a, 0, a, 2, 2)) == LAMINA_OUT_OF_MEMORY) assert(a[0] == 1 && ++failures < 9);
      assert(code == 0 && failures >= 2 && a[0] == 7 && a[1] == 6 && a[2] == 10 && a[3] == 10);
      assert(strstr(p_error(p(a, 3, a, 2, 2)), "extent of `out` would be negative"));
    }"""
    (tmp_path / "p.lam").write_text(program)
    run_c(command, tmp_path, "p.lam", body, "-Wl,--wrap=malloc")


def test_a_plain_function_writes_in_place_and_refuses_overlaps(command, tmp_path):
    body = """
    int main(void) {
      double c[] = {1}, a[] = {2, 3}, b[] = {4, 5};
      assert(gemm(2, 10, c, a, b, 1, 1, 1, 2, 2, 1) == 0 && c[0] == 56);
      assert(strstr(gemm_error(gemm(2, 10, a, a, b, 1, 1, 1, 2, 2, 1)), "`C` shares memory"));
      assert(strstr(gemm_error(gemm(2, 10, c, a, b, 1, 1, 1, 2, 1, 1)), "gemm.mlir"));
    }"""
    run_c(command, tmp_path, EXAMPLES["blur"].parent / "loops/gemm.mlir", body)


NETWORK = """
network digits(image: f32[N, 12, 12, 3]) weights random(0) {
  Conv2D(8, 3, padding="same", activation="relu")
  MaxPooling2D()
  Flatten()
  Dense(5, activation="softmax")
}
"""


@pytest.mark.parametrize("machine", [HOST, ARM], ids=["host", "arm"])
def test_a_network_holds_its_weights(machine, tmp_path):
    images = np.random.default_rng(0).random((2, 12, 12, 3), np.float32)
    wanted = lamina.compile(NETWORK, target="reference")(images)
    np.testing.assert_allclose(Linked(NETWORK, machine, tmp_path)(images), wanted, rtol=1e-4)


@pytest.mark.parametrize(
    ("machine", "older"),
    [
        (Machine("cpu:haswell", "cc", emulator="qemu-x86_64 -cpu max"), ["Nehalem", "max,-avx2", "max,-xsave"]),
        (Machine("cpu:skylake-avx512", "cc", emulator="qemu-x86_64 -cpu"), ["qemu64"]),
        (ARM_WITH_DOT_PRODUCTS, ["cortex-a53"]),
    ],
    ids=["avx2", "avx512", "arm"],
)
def test_a_cpu_that_lacks_features_gets_an_error_code(machine, older, tmp_path):
    linked = Linked("pipeline p(a: u8[N]) -> (b: u8[N]) { b[x] = a[x] + 1 }", machine, tmp_path)
    command = machine.emulator.partition(" -cpu")[0]
    if not machine.emulator.endswith("-cpu"):
        assert linked(np.zeros(99, np.uint8)).tolist() == [1] * 99
    for cpu in older:
        linked.machine = machine._replace(emulator=f"{command} -cpu {cpu}")
        with pytest.raises(lamina.Error, match="this CPU lacks instructions"):
            linked(np.zeros(99, np.uint8))


def test_every_optional_feature_has_a_check():
    on_x86 = {feature for bits in cpu_check._CPUID.values() for feature in bits}
    assert on_x86 == set(architectures.describe("x86_64-linux-gnu").optional)
    assert set(cpu_check._HWCAP) == set(architectures.describe("aarch64-linux-gnu").optional)
