"""What a program for a CPU device takes from Clang, on which the drivers for CPUs are built.

Some of PoCL's functions go lane by lane, so Clang's stand in for them. The kernels stay plain OpenCL C, and any other
compiler keeps its own functions. Only a device that `has_long_vectors` is given types that OpenCL lacks.
"""

import re
from string import Template

from lamina.target import OPENCL_LANES

_ACCESSES = """\
// Clang's own functions are several times as fast as some drivers' libraries.
#ifdef __clang__
#define lamina_load(n, p) ({ \\
    typedef __typeof__((void)0, *(p)) lamina_lanes __attribute__((ext_vector_type(n))); \\
    lamina_lanes lamina_loaded; \\
    __builtin_memcpy(&lamina_loaded, p, n * sizeof *(p)); \\
    lamina_loaded; })
#define lamina_store(n, v, p) ({ \\
    __typeof__(v) lamina_stored = v; \\
    __builtin_memcpy(p, &lamina_stored, n * sizeof *(p)); })"""
_LANES = (64, 32, *OPENCL_LANES)
_IN_ANY_CLANG = {
    **{f"vload{n}": f"(i, p) lamina_load({n}, p + {n} * i)" for n in _LANES},
    **{f"vstore{n}": f"(v, i, p) lamina_store({n}, v, p + {n} * i)" for n in _LANES},
    "prefetch": "(p, n) __builtin_prefetch((const void *)(size_t)(p))",
}
_SINCE_CLANG_14 = {
    **{name: f"(x) __builtin_elementwise_{name}(x)" for name in ("floor", "ceil", "trunc")},
    "rint": "(x) __builtin_elementwise_roundeven(x)",
    "all": "(mask) (__builtin_reduce_max(mask) < 0)",
    "any": "(mask) (__builtin_reduce_min(mask) < 0)",
}
_LONG_TYPE = """\
typedef $element $T __attribute__((ext_vector_type($lanes)));
#define as_$T(x) __builtin_astype(x, $T)
#define convert_$T(x) __builtin_convertvector(x, $T)"""
_LONG_FUNCTIONS = {
    "min": "min($T a, $T b) { return a < b ? a : b; }",
    "max": "max($T a, $T b) { return a > b ? a : b; }",
    "clamp": "clamp($T x, $T a, $T b) { x = x > a ? x : a; return x < b ? x : b; }",
}


def stand_ins(code: str) -> list[str]:
    """The paragraphs to go before the code."""
    called = set(re.findall(r"(\w+)\(", code))
    anywhere, recent = (
        [f"#undef {name}\n#define {name}{rest}" for name, rest in macros.items() if name in called]
        for macros in (_IN_ANY_CLANG, _SINCE_CLANG_14)
    )
    recent = ["#if __has_builtin(__builtin_elementwise_roundeven)", *recent, "#endif"] if recent else []
    paragraphs = ["\n".join([_ACCESSES, *anywhere, *recent, "#endif"])] if anywhere or recent else []
    for element, lanes in sorted(set(re.findall(r"(?<![a-zA-Z\d])(u?char|u?short)(32|64)\b", code))):
        functions = (
            f"static __attribute__((overloadable)) $T {_LONG_FUNCTIONS[name]}"
            for name in _LONG_FUNCTIONS
            if name in called
        )
        paragraphs.append(
            Template("\n".join([_LONG_TYPE, *functions])).substitute(T=element + lanes, element=element, lanes=lanes)
        )
    return paragraphs
