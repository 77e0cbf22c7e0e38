"""Times what surrounds the generated code: a warm call on a tiny image, cold compiles, and a cached start-up."""

import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np

import lamina

BLUR = str(Path(__file__).parent.parent / "examples" / "blur.lam")
LOAD = f"import lamina; blur = lamina.load({BLUR!r})"
FIRST_CALL = "import numpy; blur(numpy.zeros((8, 8), 'u2'))"
COMPILER = "import lamina.compiler, lamina.backends.llvm"


def fresh_process(statement: str, setup: str = "pass", cache: str | None = None, rounds: int = 7) -> float:
    """The statement's best time in seconds, each time in a new interpreter; with an empty cache unless one is given."""
    script = f"import time; {setup}; start = time.perf_counter(); {statement}; print(time.perf_counter() - start)"
    times: list[float] = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as empty:
            environment = os.environ | {"LAMINA_CACHE_DIR": cache or empty}
            times.append(float(subprocess.check_output([sys.executable, "-c", script], env=environment)))
    return min(times)


def chain(stages: int) -> str:
    """A statement that compiles so many five-point stencils, each of which reads the one before it."""
    neighbours = ("y, x", "y - 1, x", "y + 1, x", "y, x - 1", "y, x + 1")
    lines = (f"s{i + 1}[y, x] = 0.2 * ({' + '.join(f's{i}[{at}]' for at in neighbours)})" for i in range(stages))
    text = f"pipeline chain(s0: f32[H, W] border clamp) -> (s{stages}: f32[H, W]) {{\n" + "\n".join(lines) + "\n}"
    return f"import lamina; lamina.compile({text!r})"


def warm_call(statement: str, calls: int = 20_000) -> float:
    names = {"blur": lamina.load(BLUR), "img": np.ones((8, 8), np.uint16), "out": np.empty((8, 8), np.uint16)}
    return min(timeit.repeat(statement, globals=names, number=calls)) / calls


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["LAMINA_CACHE_DIR"] = cache
        for statement in ("blur(img)", "blur(img, out=out)"):
            print(f"{f'warm call on 8x8, {statement}':44}{1e6 * warm_call(statement):8.2f} us")
        figures = {
            "cold compile of blur, after imports": fresh_process(LOAD, COMPILER, rounds=3),
            **{f"cold compile of {n} stencils": fresh_process(chain(n), COMPILER, rounds=1) for n in (50, 100, 200)},
            "import numpy": fresh_process("import numpy"),
            "import lamina and load, cached": fresh_process(LOAD, cache=cache),
            "then the first call, which links the code": fresh_process(FIRST_CALL, LOAD, cache),
        }
    for label, seconds in figures.items():
        print(f"{label:44}{1e3 * seconds:8.1f} ms")


if __name__ == "__main__":
    main()
