"""Tests, with instructions that any CPU of the kind has, whether this one has the rest that the program uses."""

from collections import defaultdict
from functools import reduce

from llvmlite import binding  # pyright: ignore[reportMissingTypeStubs]
from xdsl.dialects.builtin import i1, i32
from xdsl.ir import SSAValue

from lamina.backends.llvm.architectures import architecture, describe
from lamina.backends.llvm.support import system
from lamina.backends.llvm.support.records import add_zeroed_global
from lamina.errors import Error, diagnostic
from lamina.passes.llvm.builder import FunctionBuilder
from lamina.runtime.native import host
from lamina.target import Target

_EAX, _EBX, _ECX, _EDX = range(4)
_EXTENDED = 0x8000_0000
# Each feature's bit, by the leaf, subleaf and register of `cpuid`.
_CPUID = {
    (1, 0, _ECX): {"sse3": 0, "ssse3": 9, "fma": 12, "sse4.1": 19, "sse4.2": 20, "movbe": 22, "popcnt": 23}
    | {"avx": 28, "f16c": 29},
    (7, 0, _EBX): {"bmi": 3, "avx2": 5, "bmi2": 8, "avx512f": 16, "avx512dq": 17, "avx512ifma": 21, "avx512cd": 28}
    | {"avx512bw": 30, "avx512vl": 31},
    (7, 0, _ECX): {"avx512vbmi": 1, "avx512vbmi2": 6, "gfni": 8, "avx512vnni": 11, "avx512bitalg": 12}
    | {"avx512vpopcntdq": 14},
    (7, 0, _EDX): {"avx512fp16": 23},
    (7, 1, _EAX): {"avxvnni": 4, "avx512bf16": 5},
    (_EXTENDED + 1, 0, _ECX): {"lzcnt": 5, "prfchw": 8},
}
_OSXSAVE = 1 << 27
_SAVED_REGISTERS = {"avx512f": 0xE6, "avx": 0x06}  # what the operating system must have turned on
_AT_HWCAP, _AT_HWCAP2 = 16, 26
_HWCAP = {"fullfp16": (_AT_HWCAP, 10), "rdm": (_AT_HWCAP, 12), "dotprod": (_AT_HWCAP, 20), "i8mm": (_AT_HWCAP2, 13)}

# LLVM has no intrinsic for `cpuid`, and that for `xgetbv` needs a feature.
_X86_INSTRUCTIONS = """
define void @lamina.cpuid(i32 %leaf, i32 %subleaf, ptr %registers) nounwind {
  %all = call {i32, i32, i32, i32} asm "cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}"(i32 %leaf, i32 %subleaf)
  store {i32, i32, i32, i32} %all, ptr %registers
  ret void
}
define i32 @lamina.xgetbv() nounwind {
  %low = call i32 asm sideeffect "xgetbv", "={ax},{cx},~{dx}"(i32 0)
  ret i32 %low
}
"""


def optional_features(target: Target) -> list[str]:
    return [feature for feature in describe(target.triple).optional if target.has(feature)]


def message(target: Target) -> str:
    return f"this CPU lacks instructions of {target.cpu}, for which the code was compiled"


def instructions(target: Target) -> str:
    """LLVM's text for the functions that the check calls."""
    if architecture(target.triple) != "x86_64" or not optional_features(target):
        return ""
    if architecture(host().triple) != "x86_64":  # llvmlite assembles only the host's instructions
        cause = f"a library for {target.cpu} can be built only on an x86-64 machine"
        raise Error(diagnostic(cause, help=f"use the target `{target.triple}`, with no CPU"))
    binding.initialize_native_asmparser()
    return _X86_INSTRUCTIONS


def passes(b: FunctionBuilder, target: Target) -> SSAValue:
    """Success is remembered, since `cpuid` takes microseconds in a virtual machine."""
    is_x86 = architecture(target.triple) == "x86_64"
    if not optional_features(target) or not (is_x86 or system.has_threads(target)):
        return b.constant(1, i1)
    add_zeroed_global(b.module, "lamina.has_passed", 1)
    has_passed = b.address_of("lamina.has_passed")
    with b.when(b.compare("eq", b.peek(has_passed), 0)), b.when((_on_x86 if is_x86 else _on_arm)(b, target)):
        b.atomic("xchg", has_passed, 1)
    return b.compare("ne", b.peek(has_passed), 0)


def _has_bits(b: FunctionBuilder, word: SSAValue, bits: int) -> SSAValue:
    return b.compare("eq", b.binary("and", word, bits), bits)


def _all_of(b: FunctionBuilder, conditions: list[SSAValue]) -> SSAValue:
    return reduce(lambda x, y: b.binary("and", x, y), conditions)


def _on_arm(b: FunctionBuilder, target: Target) -> SSAValue:
    places = (_HWCAP[feature] for feature in optional_features(target))
    return _all_of(b, [_has_bits(b, system.hardware_capabilities(b, entry), 1 << bit) for entry, bit in places])


def _on_x86(b: FunctionBuilder, target: Target) -> SSAValue:
    def cpuid(leaf: int, subleaf: int, register: int) -> SSAValue:
        registers = b.stack_slot(i32, 4)
        b.call_void("lamina.cpuid", b.constant(leaf, i32), b.constant(subleaf, i32), registers)
        return b.load(b.offset(registers, register, i32), i32)

    places = {feature: (place, bit) for place, bits in _CPUID.items() for feature, bit in bits.items()}
    wanted, conditions = defaultdict[tuple[int, int, int], int](int), list[SSAValue]()
    for place, bit in (places[feature] for feature in optional_features(target)):
        wanted[place] |= 1 << bit
    for (leaf, subleaf, register), bits in wanted.items():
        exists = b.compare("uge", cpuid(leaf & _EXTENDED, 0, _EAX), leaf)
        conditions += exists, _has_bits(b, cpuid(leaf, subleaf, register), bits)
    if saved := next((bits for feature, bits in _SAVED_REGISTERS.items() if target.has(feature)), 0):
        enabled = b.variable(b.constant(0, i32))
        with b.when(_has_bits(b, cpuid(1, 0, _ECX), _OSXSAVE)):
            b.store(b.call("lamina.xgetbv", [], i32), enabled)
        conditions.append(_has_bits(b, b.load(enabled, i32), saved))
    return _all_of(b, conditions)
