"""Calls a compiled library as Python calls a program, through a C program that runs natively or under QEMU."""

import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

import lamina
from lamina import api, compiler
from lamina.backends.llvm.c.header import c_type
from lamina.runtime import arguments, extents

HERE = Path(__file__).parent


class Machine(NamedTuple):
    target: str
    cc: str
    cxx: str = ""
    emulator: str = ""

    def run(self, *words, **options):
        return subprocess.run([*shlex.split(self.emulator), *words], capture_output=True, timeout=600, **options)


HOST = Machine("cpu", "cc", "c++")
_ARM_TOOLS = "aarch64-linux-gnu-gcc", "aarch64-linux-gnu-g++"
_ARM_QEMU = "qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu"
ARM = Machine("aarch64-linux-gnu", *_ARM_TOOLS, f"{_ARM_QEMU} cortex-a53")
ARM_WITH_DOT_PRODUCTS = Machine("aarch64-linux-gnu:cortex-a76", *_ARM_TOOLS, f"{_ARM_QEMU} cortex-a76")


def shell(line, folder):
    done = subprocess.run(line, shell=True, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    return done.stdout


class Linked:
    """`program` is a path, or the text of a `.lam` file."""

    def __init__(self, program, machine, folder, threads=0, strict_fp=False):
        self.machine, self.folder, self.threads = machine, Path(folder), threads
        self.folder.mkdir(parents=True, exist_ok=True)
        if isinstance(program, str):
            (self.folder / "program.lam").write_text(program)
            program = self.folder / "program.lam"
        self.library = compiler.library(api.request_for_file(program, None, machine.target, strict_fp, None), None)
        interface = self.library.interface
        given = ", ".join(
            f"a[{k}]" if each.kind == "array" else f"*({c_type(each.element)} *)a[{k}]"
            for k, each in enumerate(interface.dense)
        )
        macros = f"#define CALL(a) {interface.name}({given})\n#define MESSAGE {interface.name}_error\n"
        (self.folder / "call.h").write_text(self.library.header + macros)
        (self.folder / "program.o").write_bytes(self.library.code)
        shell(
            f"{machine.cc} -Wall -Werror -I{self.folder} {HERE / 'driver.c'} program.o -lm -pthread -o program",
            self.folder,
        )

    def __call__(self, *positional, **named):
        interface = self.library.interface
        signature, order = interface.signature, ">" if self.library.target.is_big_endian else "<"
        values = arguments.in_order(signature, positional, named)
        bound = extents.resolve(signature, values, [None] * len(signature.outputs))
        given = [
            np.asarray(value, argument.element.dtype.newbyteorder(order), "C")
            for argument, value in zip(
                interface.dense, [*values, *map(np.zeros, bound.outputs), *bound.sizes], strict=True
            )
        ]
        sent = b"".join(b"%d:%b" % (array.nbytes, array.tobytes()) for array in given)
        done = self.machine.run(self.folder / "program", str(self.threads), input=sent)
        if done.returncode == 1:
            raise lamina.Error(done.stderr.decode())
        assert done.returncode == 0, (done.returncode, done.stderr)
        starts = np.cumsum([0, *(array.nbytes for array in given)])
        results = [
            np.frombuffer(done.stdout, array.dtype, array.size, start).astype(array.dtype.name).reshape(array.shape)
            for array, start in zip(given, starts, strict=False)
        ][len(values) : len(values) + len(signature.outputs)]
        return results[0] if len(results) == 1 else tuple(results)
