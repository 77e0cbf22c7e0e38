"""Compiles a program to a library for C, or prints it at one of the compiler's levels.

Without --emit, it writes the .o, .a or .so file that -o names, and a header beside it.

What tensor, image, hpvm, affine, vector, gpu and llvm print goes through lamina-opt, and runs with `lamina run`. A
network's weights go in a safetensors file beside the file that -o names.

examples:
  lamina compile blur.lam -o blur.o
  lamina compile resnet50.onnx -o libresnet.so --target aarch64-linux-gnu:cortex-a76
  lamina compile blur.lam --emit affine
  lamina compile blur.lam --emit asm --target aarch64-linux-gnu -o blur.s
  lamina compile resnet50.onnx --emit tensor -o resnet50.mlir
"""

import sys
from argparse import ArgumentParser, Namespace

from lamina.errors import Error
from lamina.tools import library, options

_NOT_MLIR = ("llvm-ir", "asm", "opencl", "schedule")
FORMS = ("tensor", "image", "hpvm", "affine", "vector", "gpu", "llvm", *_NOT_MLIR)


def configure(parser: ArgumentParser) -> None:
    options.add_compile_options(parser, "cpu:NAME, opencl, an LLVM triple or TRIPLE:NAME")
    options.add_mapping_options(parser, can_measure=False)
    parser.add_argument("--emit", choices=FORMS, help="an MLIR level, LLVM's IR, assembly, OpenCL C, or a schedule")
    parser.add_argument("--name", help="a library's C function (default: the entry point's name)")
    parser.add_argument("--depfile", metavar="FILE", help="also writes a rule for Make, with a library's source files")
    parser.add_argument("-o", "--output", metavar="FILE", help="where to write it (default: standard output)")
    parser.add_argument("--weights-out", metavar="FILE", help="where to write any weights (default: beside that file)")


def main(given: Namespace) -> None:
    if given.emit and given.name is not None:
        raise Error("--name names a library's C function, so it does not go with --emit")
    if given.emit and given.depfile:
        raise Error("--depfile lists a library's source files, so it does not go with --emit")
    if not given.emit and given.weights_out:
        raise Error("--weights-out goes with --emit; a library holds its weights")
    (_print if given.emit else library.write)(given)


def _print(given: Namespace) -> None:
    from lamina import compiler
    from lamina.text import WeightsOutput

    if given.weights_out and given.emit in _NOT_MLIR:
        raise Error(f"--weights-out goes with a level of MLIR, and not with `--emit {given.emit}`")
    for output in filter(None, (given.output, given.weights_out)):
        options.check_apart(output, filter(None, (given.program, given.weights)))
    weights = WeightsOutput(given.output, given.weights_out)
    text = compiler.emit(options.request(given), given.emit, weights).rstrip("\n") + "\n"
    with weights.staged() as write:
        if given.output:
            write(given.output, lambda draft: draft.write_text(text, encoding="utf-8"))
    if not given.output:
        sys.stdout.write(text)
