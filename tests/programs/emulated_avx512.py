"""Runs what is generated for AVX-512 on an AVX2 host, where LLVM splits the vectors and these stand in for intrinsics.

`pytest -p tests.programs.emulated_avx512` has every test's `cpu` compiled that way.
"""

import re

import pytest

from lamina import compiler
from lamina.backends import llvm
from lamina.backends.llvm import codegen, emitter, targets
from lamina.dialects import blobs, facts
from lamina.passes.llvm.x86 import conversions, registers
from lamina.runtime.artifact import Binary

_TABLES = [
    *(table for name, table in vars(registers).items() if name.startswith("P") and 64 in table),
    *registers.PACKS.values(),
    conversions._NEAREST,
    conversions._TOWARD_ZERO,
]
_HALF_AS_WIDE = {table[64]: table[32] for table in _TABLES}  # none of these crosses the middle of a register
_CALL = re.compile(r'call (<\d+ x \w+>) @"llvm\.x86\.(avx512\.[^"]+)"\((.*)\)')
_VECTOR = re.compile(r"<(\d+) x (\w+)>")


def _pick(type, first, second, lanes):
    mask = ", ".join(f"i32 {lane}" for lane in lanes)
    return f"shufflevector {type} {first}, {type} {second}, <{len(lanes)} x i32> <{mask}>"


def _half(type):
    lanes, element = _VECTOR.match(type).groups()
    return int(lanes) // 2, f"<{int(lanes) // 2} x {element}>"


def _by_halves(name, result, types):
    lanes, half = _half(result)
    for side in (0, 1):
        operands = []
        for number, type in enumerate(types[:1] if ".mask." in name else types):
            count, narrow = _half(type)
            yield f"%h{side}{number} = {_pick(type, f'%a{number}', 'poison', range(side * count, (side + 1) * count))}"
            operands.append(f"{narrow} %h{side}{number}")
        yield f'%r{side} = call {half} @"llvm.x86.{_HALF_AS_WIDE[name]}"({", ".join(operands)})'
    yield f"%r = {_pick(half, '%r0', '%r1', range(2 * lanes))}"


def _permute(result, types):
    lanes, element = _VECTOR.match(result).groups()
    lanes, index_type, found = int(lanes), _VECTOR.match(types[1])[2], "poison"
    yield f"%both = {_pick(result, '%a0', '%a2', range(2 * lanes))}"
    for lane in range(lanes):
        yield f"%i{lane} = extractelement {types[1]} %a1, i32 {lane}"
        yield f"%k{lane} = and {index_type} %i{lane}, {2 * lanes - 1}"
        yield f"%e{lane} = extractelement <{2 * lanes} x {element}> %both, {index_type} %k{lane}"
        name = "%r" if lane == lanes - 1 else f"%p{lane}"
        yield f"{name} = insertelement {result} {found}, {element} %e{lane}, i32 {lane}"
        found = name


def _emit(*arguments):
    text = emitter.emit(*arguments)
    calls = {name: (result, operands) for result, name, operands in _CALL.findall(text)}
    text = re.sub(r'^declare .*@"llvm\.x86\.avx512\..*$', "", text, flags=re.MULTILINE)
    for name, (result, operands) in calls.items():
        types = re.findall(r"(?:^|, )(<\d+ x \w+>|i\d+) ", re.sub(r"<(?!\d+ x )[^>]*>", "", operands))
        body = _permute(result, types) if "vpermi2var" in name else _by_halves(name, result, types)
        parameters = ", ".join(f"{type} %a{number}" for number, type in enumerate(types))
        lines = [f'define internal {result} @"llvm.x86.{name}"({parameters}) {{', *body]
        text += "\n".join(["", *lines, f"ret {result} %r", "}"])
    return text.replace('@"llvm.x86.avx512.', '@"emulated.')


@pytest.fixture(autouse=True)
def avx512(monkeypatch, tmp_path_factory):
    real, host = compiler.binary, targets.resolve("cpu:haswell")

    def binary(module, target_name):
        if target_name != "cpu" or facts.TARGET in module.attributes:
            return real(module, target_name)
        compiler.run_passes(module, compiler.passes_for(module, "llvm", "cpu:znver5"))
        facts.set_target(module, host)
        with pytest.MonkeyPatch.context() as emitting:
            emitting.setattr(codegen, "emit", _emit)
            code = llvm.object_code(module)
        return Binary(facts.signature(module), facts.get(module, facts.ERRORS, []), host, code, blobs.all_in(module))

    monkeypatch.setattr(compiler.building, "binary", binary)
    monkeypatch.setenv("LAMINA_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "avx512"))
