"""Prints a program at one of the compiler's levels.

What image, hpvm, affine, vector and llvm print goes through lamina-opt, and runs with `lamina run`.

examples:
  lamina compile blur.lam --emit affine
  lamina compile blur.lam --emit asm --target aarch64-linux-gnu -o blur.s
"""

import os
import sys
from argparse import ArgumentParser, Namespace

from lamina import api
from lamina.errors import Error, diagnostic
from lamina.scalars import Element
from lamina.tools import options
from lamina.tools.staging import staged_outputs

FORMS = ("image", "hpvm", "affine", "vector", "llvm", "llvm-ir", "asm")


def configure(parser: ArgumentParser) -> None:
    options.add_compile_options(parser, "an LLVM triple")
    options.add_assignments(parser, "--type", "chooses a type variable's element type, as in T=u8")
    parser.add_argument("--emit", required=True, choices=FORMS, help="an MLIR level, LLVM's own IR, or assembly")
    parser.add_argument("-o", "--output", metavar="FILE", help="where to write it (default: standard output)")


def main(given: Namespace) -> None:
    from lamina import compiler

    if given.output and os.path.realpath(given.output) == os.path.realpath(given.program):
        raise Error(diagnostic(f"writing {given.output} would replace the program", help="give -o another name"))
    request = api.request_for_file(given.program, given.entry, given.target, given.strict_fp, dict(given.size))
    for variable, name in given.type:
        if name not in Element.__members__:
            raise Error(f"the type `{variable}` must be one of {', '.join(Element.__members__)}, found {name!r}")
        request.types[variable] = Element[name]
    text = compiler.emit(request, given.emit).rstrip("\n") + "\n"
    if given.output:
        with staged_outputs() as write:
            write(given.output, lambda draft: draft.write_text(text, encoding="utf-8"))
    else:
        sys.stdout.write(text)
