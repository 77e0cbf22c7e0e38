import pytest

from lamina import Error
from lamina.backends.llvm.targets import _named, resolve
from lamina.runtime.native import check_runnable, host

ASKED = ("avx2", "fma", "f16c", "avx512bw", "avx512vbmi", "avx512vnni")


@pytest.mark.parametrize(
    ("cpu", "count"), [("x86-64", 0), ("haswell", 3), ("znver3", 3), ("skylake-avx512", 4), ("icelake-server", 6)]
)
def test_features_of_a_named_cpu(cpu, count):
    assert tuple(filter(_named("x86_64-linux-gnu", cpu).has, ASKED)) == ASKED[:count]


@pytest.mark.parametrize("name", ["cpu:abacus", "cpu:i386", "cpu:", 'cpu:a"b', "gpu", "pdp11-dec-unix", ""])
def test_an_unknown_target_is_one_quiet_error(name, capfd):
    with pytest.raises(Error, match=r"unknown (CPU|target)"):
        resolve(name)
    assert capfd.readouterr() == ("", "")


def test_only_code_for_this_machine_may_run():
    check_runnable(resolve("cpu"))
    check_runnable(resolve("cpu:generic"))
    assert resolve("cpu:scalar") == resolve("cpu")._replace(scalar=True)
    with pytest.raises(Error, match="lacks telepathy"):
        check_runnable(host()._replace(features=("telepathy",)))
    with pytest.raises(Error, match="riscv64-linux-gnu cannot run"):
        check_runnable(resolve("riscv64-linux-gnu"))


@pytest.mark.parametrize(("cpu", "count"), [("cortex-a53", 1), ("cortex-a76", 2), ("neoverse-v1", 3)])
def test_features_of_a_cpu_after_a_triple(cpu, count):
    asked = ("neon", "dotprod", "i8mm")
    assert tuple(filter(resolve(f"aarch64-linux-gnu:{cpu}").has, asked)) == asked[:count]
