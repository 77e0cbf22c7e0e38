"""Prints a program at one of the compiler's levels.

What tensor, image, hpvm, affine, vector and llvm print goes through lamina-opt, and runs with `lamina run`.

examples:
  lamina compile blur.lam --emit affine
  lamina compile blur.lam --emit asm --target aarch64-linux-gnu -o blur.s
"""

import sys
from argparse import ArgumentParser, Namespace

from lamina.tools import options
from lamina.tools.staging import staged_outputs

FORMS = ("tensor", "image", "hpvm", "affine", "vector", "llvm", "llvm-ir", "asm", "schedule")


def configure(parser: ArgumentParser) -> None:
    options.add_compile_options(parser, "cpu:NAME or an LLVM triple")
    parser.add_argument(
        "--emit", required=True, choices=FORMS, help="an MLIR level, LLVM's IR, assembly, or a schedule"
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="where to write it (default: standard output)")


def main(given: Namespace) -> None:
    from lamina import compiler

    if given.output:
        options.check_apart(given.output, [given.program])
    text = compiler.emit(options.request(given), given.emit).rstrip("\n") + "\n"
    if given.output:
        with staged_outputs() as write:
            write(given.output, lambda draft: draft.write_text(text, encoding="utf-8"))
    else:
        sys.stdout.write(text)
