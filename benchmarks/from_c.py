"""Times programs called from a C executable, beside the same calls from Python. It needs a C compiler."""

import subprocess
import tempfile
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import lamina
from lamina import api, compiler
from lamina.runtime import extents, memory
from run import CASES

EXAMPLES = Path(__file__).parent.parent / "examples"
PIPELINES = ("gray", "blur", "harris", "camera")
SECONDS, ROUNDS = 0.15, 3
DRIVER = """
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include "program.h"
static void *read_array(size_t size) {{ /* in huge pages if it is large, as NumPy's are */
  void *array = aligned_alloc(1 << 21, size);
  if (size >= 4 << 20) madvise(array, size, MADV_HUGEPAGE);
  return fread(array, size, 1, stdin) ? array : NULL;
}}
static double now(void) {{
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}}
int main(void) {{
  {arrays}
  double best = 1e9;
  for (double end = now() + {seconds}, start; (start = now()) < end;) {{
    for (int k = 0; k < {calls}; k++) if (program({arguments})) return 1;
    double each = (now() - start) / {calls};
    best = each < best ? each : best;
  }}
  printf("%g\\n", best);
  return fwrite(a{last}, {size}, 1, stdout) != 1;
}}
"""


def aligned(array: np.ndarray) -> np.ndarray:
    copy = memory.allocator(array.shape, array.dtype)()
    copy[...] = array
    return copy


def prepared(path: Path, entry: str | None, inputs: Sequence[Any], calls: int, folder: Path) -> Callable[[], str]:
    """Compiles both ways, and gives a function that times them in turns and checks that they agree."""
    inputs = [aligned(each) if isinstance(each, np.ndarray) else each for each in inputs]
    program = lamina.load(path, entry=entry)
    library = compiler.library(api.request_for_file(path, entry, "cpu", False, None), "program")
    given = [*inputs, out := program(*inputs)]
    arrays = {f"a{k}": each for k, each in enumerate(given) if isinstance(each, np.ndarray)}
    sizes = extents.resolve(library.interface.signature, inputs, [None]).sizes
    source = DRIVER.format(
        arrays="".join(f"void *{name} = read_array({each.nbytes});" for name, each in arrays.items()),
        arguments=", ".join(f"a{k}" if f"a{k}" in arrays else repr(each) for k, each in enumerate([*given, *sizes])),
        seconds=SECONDS,
        calls=calls,
        last=len(inputs),
        size=out.nbytes,
    )
    folder.mkdir()
    for name, content in {
        "main.c": source.encode(),
        "program.h": library.header.encode(),
        "program.o": library.code,
    }.items():
        (folder / name).write_bytes(content)
    subprocess.run(["cc", "-O2", "main.c", "program.o", "-lm", "-pthread", "-o", "main"], cwd=folder, check=True)
    sent = b"".join(bytes(each.nbytes) if each is out else each.tobytes() for each in arrays.values())

    def measure() -> str:
        in_c, in_python = [], []
        for _ in range(ROUNDS):
            seconds, _, result = subprocess.check_output([folder / "main"], input=sent).partition(b"\n")
            assert result == out.tobytes()
            in_c.append(float(seconds))
            repeat = min(max(round(SECONDS / calls / in_c[0]), 3), 300)
            in_python.append(min(timeit.repeat(lambda: program(*inputs, out=out), number=calls, repeat=repeat)) / calls)
        c, python = min(in_c), min(in_python)
        return f"{1e6 * c:12.2f}{1e6 * python:12.2f}{python / c:7.2f}{len(library.code) / 1e3:12.0f}"

    return measure


def main() -> None:
    cases = {case.name: case for case in CASES}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        text = (EXAMPLES / "networks" / "classify.lam").read_text()
        (network := folder / "network.lam").write_text(text.replace('"resnet18.safetensors"', "random(0)"))
        image = np.random.default_rng(0).random((1, 224, 224, 3), np.float32)
        programs = {
            "blur, 8x8": (EXAMPLES / "blur.lam", None, cases["blur"].arguments(8, 8), 100),
            **{f"{n}, 1280x1920": (EXAMPLES / f"{n}.lam", None, cases[n].arguments(1280, 1920), 1) for n in PIPELINES},
            "ResNet-18": (network, "resnet18", [image], 1),
        }
        timers = {name: prepared(*each, folder / name) for name, each in programs.items()}
        print(f"{'':20}{'C, us':>12}{'Python, us':>12}{'ratio':>7}{'object, kB':>12}", flush=True)
        for name, measure in timers.items():
            print(f"{name:20}{measure()}", flush=True)


if __name__ == "__main__":
    main()
