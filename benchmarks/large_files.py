"""Times `lamina-opt --canonicalize --cse` on files of several shapes, at two sizes, to show how the time grows.

python benchmarks/large_files.py                    # all shapes, at 5,000 and 50,000 lines
python benchmarks/large_files.py blocks --lines 500 --show
"""

import argparse
import resource
import subprocess
import sys
from collections.abc import Callable

HEAD = "func.func @f{}(%x0: i32, %p: i1, %n: index, %m: memref<?x?xf32>) -> i32 {{\n"


def function(body: str, last: int, name: object = "") -> str:
    return f"{HEAD.format(name)}{body}  return %x{last} : i32\n}}\n"


def straight(k: int) -> str:
    return f"""\
  %zero{k} = arith.constant 0 : i32
  %c{k} = arith.constant {k % 100} : i32
  %a{k} = arith.muli %x{k}, %c{k} : i32
  %b{k} = arith.muli %x{k}, %c{k} : i32
  %d{k} = arith.addi %a{k}, %zero{k} : i32
  %e{k} = arith.xori %b{k}, %x0 : i32
  %dead{k} = arith.subi %e{k}, %d{k} : i32
  %v{k} = memref.load %m[%n, %n] : memref<?x?xf32>
  memref.store %v{k}, %m[%n, %n] : memref<?x?xf32>
  %x{k + 1} = arith.addi %d{k}, %e{k} : i32
"""


def nest(k: int) -> str:
    return f"""\
  affine.for %i = 0 to %n {{
    affine.for %j = 0 to 64 {{
      %k = affine.apply affine_map<(d0) -> (d0 + {k % 100})>(%j)
      %a = affine.load %m[%i, %k] : memref<?x?xf32>
      %b = affine.load %m[%i, %j + {k % 100}] : memref<?x?xf32>
      %sum = arith.addf %a, %b : f32
      affine.store %sum, %m[%i, %j] : memref<?x?xf32>
    }}
  }}
  %x{k + 1} = arith.muli %x{k}, %x0 : i32
"""


def diamond(k: int) -> str:
    return f"""\
  %test{k} = arith.cmpi slt, %x{k}, %x{k if k % 2 else 0} : i32
  cf.cond_br %test{k}, ^left{k}, ^right{k}
^left{k}:
  %a{k} = arith.muli %x{k}, %x0 : i32
  cf.br ^join{k}(%a{k} : i32)
^right{k}:
  %b{k} = arith.addi %x{k}, %x0 : i32
  cf.br ^join{k}(%b{k} : i32)
^join{k}(%y{k}: i32):
  %x{k + 1} = arith.xori %y{k}, %x0 : i32
"""


def branch(k: int) -> str:
    return f"""\
  %test{k} = arith.cmpi slt, %x{k}, %x{k if k % 2 else 0} : i32
  %x{k + 1} = scf.if %test{k} -> i32 {{
    %a = arith.muli %x{k}, %x0 : i32
    scf.yield %a : i32
  }} else {{
    %b = scf.for %i = %n to %n step %n iter_args(%y = %x{k}) -> i32 {{
      scf.yield %x0 : i32
    }}
    scf.yield %b : i32
  }}
"""


def repeated(piece: Callable[[int], str], count: int) -> str:
    return "".join(map(piece, range(count)))


def many_functions(lines: int) -> str:
    def caller(k: int) -> str:
        call = f"  %x2 = call @f{k // 2}(%x1, %p, %n, %m) : (i32, i1, index, memref<?x?xf32>) -> i32\n"
        return function(straight(0) + call, 2, k)

    return repeated(caller, lines // 14)


def chains(lines: int) -> str:
    """One that folds, one that is dead, and one of maps."""

    def link(k: int) -> str:
        return f"""\
  %x{k + 1} = arith.addi %x{k}, %one : i32
  %dead{k + 1} = arith.muli %dead{k}, %x0 : i32
  %i{k + 1} = affine.apply affine_map<(d0) -> (d0 + 1)>(%i{k})
"""

    count = lines // 3
    start = "  %one = arith.constant 1 : i32\n  %dead0 = arith.muli %x0, %x0 : i32\n  %i0 = arith.muli %n, %n : index\n"
    end = f"  memref.prefetch %m[%n, %i{count}], read, locality<0>, data : memref<?x?xf32>\n"
    return function(start + repeated(link, count) + end, count)


def one_function(piece: Callable[[int], str]) -> Callable[[int], str]:
    return lambda lines: function(repeated(piece, lines // 10), lines // 10)


SHAPES = {
    "straight": one_function(straight),
    "functions": many_functions,
    "nests": one_function(nest),
    "blocks": one_function(diamond),
    "branches": one_function(branch),
    "chains": chains,
}


def cpu_seconds(text: str) -> float:
    """Of the whole process, from its start to the end of printing."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-c", "from lamina.tools.opt import main; exit(main())", "--canonicalize", "--cse"]
    subprocess.run(command, input=text, text=True, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--lines", type=int, default=50_000, help="of the larger file; the smaller has a tenth")
    parser.add_argument("--rounds", type=int, default=3, help="the best of these is reported")
    parser.add_argument("--show", action="store_true", help="prints the larger file, and times nothing")
    options = parser.parse_args()
    if options.show:
        print(*(SHAPES[shape](options.lines) for shape in options.shapes), sep="// -----\n", end="")
        return

    def best(text: str) -> float:
        return min(cpu_seconds(text) for _ in range(options.rounds))

    sizes, start_up = (options.lines // 10, options.lines), best("")
    print(f"an empty file: {start_up:.2f} s, which the growth leaves out")
    print(f"{'':12}{sizes[0]:>10,}{sizes[1]:>10,}    growth")
    for shape in options.shapes:
        small, large = (best(SHAPES[shape](lines)) for lines in sizes)
        print(f"{shape:12}{small:8.2f} s{large:8.2f} s{(large - start_up) / (small - start_up):10.1f}", flush=True)


if __name__ == "__main__":
    main()
