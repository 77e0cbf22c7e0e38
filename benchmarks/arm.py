"""Rates Lamina's AArch64 code beside hand-scheduled Halide's, with no AArch64 machine.

Each program runs once under QEMU, on one thread, which checks its result and counts the runs of each basic block.
llvm-mca gives each block's cycles in a steady state, with every load in the first cache. The figure is the sum over all
blocks, for one element of the output, or for one pixel where the output is a summary. It needs Debian's
gcc-aarch64-linux-gnu, qemu-user and llvm-22.
"""

import argparse
import itertools
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import halide as hl
import numpy as np

import arm_convolution
import harness
from lamina import api, compiler
from lamina.runtime import extents

harness.HALIDE_TARGET = hl.Target("arm-64-linux")  # from which the schedules take their vectors' lengths

from run import CASES  # noqa: E402

TRIPLE = "aarch64-linux-gnu"
HAS_DOT_PRODUCTS = {"cortex-a55": True, "cortex-a72": False, "neoverse-n1": True, "neoverse-v2": True}
ROUNDS = 20
BRANCH = re.compile(r"(b|b\.\w+|bl|br|blr|ret|[ct]bn?z)(\t|$)")
DRIVER = """
#include <stdio.h>
#include "program.h"
{arrays}
int main(void) {{
  {reads}
  {call}
  return fwrite(a{last}, sizeof a{last}, 1, stdout) != 1;
}}
"""
Block = tuple[str, ...]


def tool(*words: Any, **options: Any) -> Any:
    return subprocess.run(words, check=True, capture_output=True, **options).stdout


def build_lamina(source: Path, cpu: str, arguments: Sequence[Any], folder: Path) -> str:
    """Writes the object and its header, and gives the statements that call it."""
    library = compiler.library(api.request_for_file(source, None, f"{TRIPLE}:{cpu}", False, None), "program")
    (folder / "program.o").write_bytes(library.code)
    (folder / "program.h").write_text(library.header)
    sizes = extents.resolve(library.interface.signature, arguments[:-1], [None]).sizes
    given = [f"(void *)a{k}" if isinstance(each, np.ndarray) else repr(each) for k, each in enumerate(arguments)]
    return f"lamina_set_threads(1); if (program({', '.join([*given, *map(str, sizes)])})) return 1;"


def build_halide(case: harness.Case, cpu: str, arguments: Sequence[Any], folder: Path) -> str:
    program = case.halide()
    inputs, out = harness.described(program, arguments[:-1], arguments[-1])
    program.schedule()
    target = hl.Target("arm-64-linux-no_asserts-no_bounds_query" + "-arm_dot_prod" * HAS_DOT_PRODUCTS[cpu])
    outputs = {hl.OutputFileType.object: str(folder / "program.o")}
    program.output.compile_to(outputs, program.params, "program", target)
    header = Path(hl.__file__).parent / "include" / "HalideRuntime.h"
    (folder / "program.h").write_text(f'#include "{header}"\nint program_argv(void **);\n')

    def argument(k: int, value: Any) -> str:
        if not isinstance(value, np.ndarray):
            return f"&({'float' if isinstance(value, float) else 'int'}){{{value}}}"
        axes = zip(value.shape[::-1], value.strides[::-1], strict=True)
        shape = ", ".join(f"{{0, {extent}, {stride // value.itemsize}}}" for extent, stride in axes) or "{0}"
        fields = f".type = {{{'iuf'.index(value.dtype.kind)}, {8 * value.itemsize}, 1}}, .dimensions = {value.ndim}"
        return f"&(halide_buffer_t){{.host = a{k}, {fields}, .dim = (halide_dimension_t[]){{{shape}}}}}"

    given = ", ".join(argument(*each) for each in enumerate([*inputs, out]))
    return f"halide_set_num_threads(1); if (program_argv((void *[]){{{given}}})) return 1;"


def traced(call: str, arguments: Sequence[Any], folder: Path) -> tuple[np.ndarray, Counter[Block]]:
    """The output, and how often each block outside the C library ran."""
    arrays = {f"a{k}": each for k, each in enumerate(arguments) if isinstance(each, np.ndarray)}
    declared = "".join(f"static _Alignas(64) unsigned char {name}[{each.nbytes}];" for name, each in arrays.items())
    reads = "".join(f"if (!fread({name}, sizeof {name}, 1, stdin)) return 1;" for name in arrays)
    (folder / "main.c").write_text(DRIVER.format(arrays=declared, reads=reads, call=call, last=len(arguments) - 1))
    tool(f"{TRIPLE}-gcc", "-no-pie", "main.c", "program.o", "-lm", "-pthread", "-o", "main", cwd=folder)
    logging = "-d", "in_asm,exec,nochain", "-dfilter", "0x400000+0x1000000", "-D", "log"
    sent = b"".join(each.tobytes() for each in arrays.values())
    output = tool("qemu-aarch64", "-L", f"/usr/{TRIPLE}", *logging, "./main", input=sent, cwd=folder)

    listing = tool("llvm-objdump-22", "-d", "--no-show-raw-insn", "main", cwd=folder, text=True)
    lines = re.findall(r"^ +(\w+): +\t(.*?)(?: +//.*)?$", listing, re.MULTILINE)
    code = {int(address, 16): re.sub(r"0x\w+ <.*>", ".", text) for address, text in lines}
    counts = block_counts((folder / "log").read_text(), code)
    return np.frombuffer(output, arguments[-1].dtype).reshape(arguments[-1].shape), counts


def block_counts(log: str, code: dict[int, str]) -> Counter[Block]:
    """QEMU also ends a block at the end of a page, which would cut a loop in two, so such pieces are joined."""
    translated = (re.findall(r"^0x(\w+):", part, re.MULTILINE) for part in log.split("\nIN:")[1:])
    pieces = {int(each[0], 16): [code[int(address, 16)] for address in each] for each in translated}
    runs = Counter(int(start, 16) for start in re.findall(r"^Trace \d+: \w+ \[\w+/(\w+)", log, re.MULTILINE))
    counts: Counter[Block] = Counter()
    for start in sorted(runs):
        block = list(pieces[start])
        while not BRANCH.match(block[-1]) and (following := start + 4 * len(block)) in pieces:
            runs[following] -= runs[start]
            block += pieces[following]
        counts[tuple(text for text in block if not text.startswith(("bl\t", "blr\t")))] += runs[start]
    del counts[()]
    return +counts


def cycles(counts: Counter[Block], cpu: str) -> Counter[Block]:
    """Of all the runs of each block."""
    regions = "".join("# LLVM-MCA-BEGIN\n{}\n# LLVM-MCA-END\n".format("\n".join(block)) for block in counts)
    quiet = "--instruction-info=0", "--resource-pressure=0", "--skip-unsupported-instructions=any"
    options = f"-mtriple={TRIPLE}", f"-mcpu={cpu}", f"-iterations={ROUNDS}", *quiet
    totals = re.findall(r"Total Cycles: +(\d+)", tool("llvm-mca-22", *options, input=regions, text=True))
    return Counter({block: int(total) / ROUNDS * counts[block] for block, total in zip(counts, totals, strict=True)})


def rate(case: harness.Case, source: Path, cpu: str, size: tuple[int, int], shown: int) -> tuple[float, float]:
    arguments = [*case.arguments(*size), case.output(*size)]
    outputs, figures = [], []
    for build, program in (build_lamina, source), (build_halide, case):
        with tempfile.TemporaryDirectory() as folder:
            output, counts = traced(build(program, cpu, arguments, Path(folder)), arguments, Path(folder))
        spent = cycles(counts, cpu)
        outputs.append(output)
        figures.append(spent.total() / (output.size if output.size > 1000 else size[0] * size[1]))
        for block, part in spent.most_common(shown):
            print(
                f"{build.__name__}: {part / spent.total():.0%}, {part / counts[block]:.1f} cycles", *block, sep="\n  "
            )
    assert case.agree(*outputs), f"{case.name}: the results differ"
    return figures[0], figures[1]


def main() -> None:
    cases = {case.name: case for case in CASES if not case.drive}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", default=["gray", "blur", "box", "convolution"], help="examples, or convolution"
    )
    parser.add_argument("--cpu", action="append", choices=HAS_DOT_PRODUCTS)
    parser.add_argument("--size", type=int, nargs=2, default=(240, 1920), metavar=("H", "W"))
    parser.add_argument("--show", type=int, default=0, metavar="N", help="prints the N costliest blocks of each")
    given = parser.parse_args()
    print(f"{'cycles for an element':32}{'Lamina':>9}{'Halide':>9}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        arm_convolution.write_network(network := Path(folder, "convolution.mlir"))
        for name, cpu in itertools.product(given.names, given.cpu or HAS_DOT_PRODUCTS):
            if name == "convolution":
                case, source = arm_convolution.case(HAS_DOT_PRODUCTS[cpu]), network
            else:
                case, source = cases[name], Path(__file__).parent.parent / "examples" / f"{name}.lam"
            ours, theirs = rate(case, source, cpu, given.size, given.show)
            print(f"{name:19}{cpu:13}{ours:9.3f}{theirs:9.3f}{theirs / ours:7.2f}", flush=True)


if __name__ == "__main__":
    main()
