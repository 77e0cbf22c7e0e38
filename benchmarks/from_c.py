"""Times programs called from a C executable, beside the same calls from Python. It needs a C compiler."""

import subprocess
import tempfile
import timeit
from collections.abc import Sequence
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


class Linked:
    """A program in a C executable, which is built in the folder. Each round of timing makes so many calls."""

    def __init__(self, path: Path, entry: str | None, inputs: Sequence[Any], calls: int, folder: Path) -> None:
        self._inputs = [aligned(each) if isinstance(each, np.ndarray) else each for each in inputs]
        self._program, self._calls, self._folder = lamina.load(path, entry=entry), calls, folder
        self._library = compiler.library(api.request_for_file(path, entry, "cpu", False, None), "program")
        self._out = self._program(*self._inputs)
        given = [*self._inputs, self._out]
        arrays = {f"a{k}": each for k, each in enumerate(given) if isinstance(each, np.ndarray)}
        given += extents.resolve(self._library.interface.signature, self._inputs, [None]).sizes
        source = DRIVER.format(
            arrays="".join(f"void *{name} = read_array({each.nbytes});" for name, each in arrays.items()),
            arguments=", ".join(f"a{k}" if f"a{k}" in arrays else repr(each) for k, each in enumerate(given)),
            seconds=SECONDS,
            calls=calls,
            last=len(inputs),
            size=self._out.nbytes,
        )
        folder.mkdir(exist_ok=True)
        (folder / "main.c").write_text(source)
        (folder / "program.h").write_text(self._library.header)
        (folder / "program.o").write_bytes(self._library.code)
        subprocess.run(["cc", "-O2", "main.c", "program.o", "-lm", "-pthread", "-o", "main"], cwd=folder, check=True)
        self._sent = b"".join(bytes(each.nbytes) if each is self._out else each.tobytes() for each in arrays.values())

    def seconds_in_c(self) -> float:
        seconds, _, result = subprocess.check_output([self._folder / "main"], input=self._sent).partition(b"\n")
        assert result == self._out.tobytes()
        return float(seconds)

    def beside_python(self) -> str:
        in_c, in_python, call = [], [], lambda: self._program(*self._inputs, out=self._out)
        for _ in range(ROUNDS):
            in_c.append(self.seconds_in_c())
            repeat = min(max(round(SECONDS / self._calls / in_c[0]), 3), 300)
            in_python.append(min(timeit.repeat(call, number=self._calls, repeat=repeat)) / self._calls)
        c, python = min(in_c), min(in_python)
        return f"{1e6 * c:12.2f}{1e6 * python:12.2f}{python / c:7.2f}{len(self._library.code) / 1e3:12.0f}"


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
        linked = {name: Linked(*each, folder / name) for name, each in programs.items()}
        print(f"{'':20}{'C, us':>12}{'Python, us':>12}{'ratio':>7}{'object, kB':>12}", flush=True)
        for name, each in linked.items():
            print(f"{name:20}{each.beside_python()}", flush=True)


if __name__ == "__main__":
    main()
