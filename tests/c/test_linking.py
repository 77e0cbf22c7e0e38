"""Libraries link together, into C and C++ programs, on the host and on AArch64."""

import shutil

import numpy as np
import pytest

import lamina
from lamina import api, compiler
from lamina.backends.llvm.c import packaged
from tests.c.linked import ARM, HERE, HOST, shell
from tests.programs.support import EXAMPLES

pytestmark = pytest.mark.c
STRICT = "-O1 -Wall -Wextra -Werror -pedantic"


@pytest.fixture(scope="module", params=[HOST, ARM], ids=["host", "arm"])
def built(request, tmp_path_factory):
    machine, folder = request.param, tmp_path_factory.mktemp("libraries")
    for name in ("blur", "gamma"):
        library = compiler.library(api.request_for_file(EXAMPLES[name], None, machine.target, False, None), None)
        (folder / f"{name}.h").write_text(library.header)
        for suffix in (".o", ".a", ".so"):
            (folder / f"{name}{suffix}").write_bytes(packaged(library, suffix))
    return machine, folder


def check_results(done):
    assert (done.returncode, done.stderr) == (0, b"")
    deep = (np.arange(300 * 1001) * 7919).astype(np.uint16).reshape(300, 1001)
    colour = (np.arange(300 * 1001 * 3) * 31).astype(np.uint8).reshape(300, 1001, 3)
    wanted = lamina.load(EXAMPLES["blur"])(deep), lamina.load(EXAMPLES["gamma"])(colour, 1.8)
    assert done.stdout == b"".join(array.tobytes() for array in wanted)


@pytest.mark.xdist_group("linking")
@pytest.mark.parametrize(
    ("language", "inputs"),
    [("c", "blur.o gamma.o"), ("c++", "blur.a gamma.a"), ("c", "./blur.so ./gamma.so"), ("c++", "gamma.o ./blur.so")],
)
def test_two_programs_share_an_executable_and_a_thread_pool(built, language, inputs):
    machine, folder = built
    cc = f"{machine.cc} -std=c99 -D_DEFAULT_SOURCE" if language == "c" else f"{machine.cxx} -std=c++11"
    shell(f"{cc} {STRICT} -I. -x {language} {HERE / 'together.c'} -x none {inputs} -lm -pthread -o both", folder)
    check_results(machine.run("./both", *["fork"] * (machine is HOST), cwd=folder))


@pytest.mark.xdist_group("linking")
@pytest.mark.parametrize("built", [HOST], indirect=True, ids=["host"])
def test_nothing_leaks_and_only_the_c_library_is_needed(built):
    _, folder = built
    shell(f"cc -fsanitize=address -I. {HERE / 'together.c'} blur.o gamma.o -lm -pthread -o checked", folder)
    done = HOST.run("./checked", cwd=folder, env={"ASAN_OPTIONS": "detect_leaks=1:allocator_may_return_null=1"})
    assert all(b"failed to allocate" in line for line in done.stderr.splitlines())  # as the program means it to
    done.stderr = b""
    check_results(done)
    shell("cc -shared -nodefaultlibs -Wl,--no-undefined blur.o gamma.o -lm -lpthread -lc -o alone.so", folder)
    assert (folder / "blur.o").stat().st_size < 50_000


def test_the_cmake_example_builds_and_runs(tmp_path):
    shutil.copytree(EXAMPLES["blur"].parent, tmp_path / "examples")
    shell("cmake -S examples/cmake -B build && cmake --build build", tmp_path)
    assert shell("build/demo", tmp_path) == "10 30 50\n"
