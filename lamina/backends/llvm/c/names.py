"""Finds names that mean nothing else to a C or C++ compiler, or to the linker."""

import ctypes
import ctypes.util
import re
from collections.abc import Iterable
from functools import cache

from lamina.errors import Error, diagnostic

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
    concept const const_cast consteval constexpr constinit continue contract_assert decltype default delete do double
    dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace new
    noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
    typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
# Of the standard headers, of the compilers themselves, and of Windows.
_MACROS = """
    I complex errno far i386 imaginary interface linux math_errhandling mips near noreturn small sparc stderr stdin
    stdout sun unix
"""
# What the C library's headers define without a symbol, or what only its static part holds.
_GLOBAL_NAMES = """
    alloca assert at_quick_exit atexit fd_set fpclassify isfinite isgreater isgreaterequal isless islessequal
    islessgreater isnormal isunordered jmp_buf main offsetof pthread_atfork signbit std tm uint ulong unreachable ushort
    va_arg va_copy va_end va_list va_start
"""
_TAKEN = frozenset((_KEYWORDS + _MACROS).split())
_SUFFIXES = ("", "_strided", "_error")
_MAX_LENGTH = 200


def function_name(entry: str, chosen: str | None) -> tuple[str, str | None]:
    """The name that the user chose, or else the entry point's own; and a remark if that had to have a prefix."""
    if chosen is None:
        reason = _clash(name := _identifier(entry))
        return (f"run_{name}", f"It is not named `{name}`, since {reason}") if reason else (name, None)
    if reason := "it is not a plain C name" if _identifier(chosen) != chosen else _clash(chosen):
        cause = f"a function cannot be named `{chosen}`: {reason}"
        raise Error(diagnostic(cause, help="choose another, of letters, digits and single underscores"))
    return chosen, None


def argument_names(labels: Iterable[str]) -> list[str]:
    """One for each label, all different. Callers never write them, so any that could be a macro is changed."""
    names: dict[str, None] = {}
    for name in map(_identifier, labels):
        choices = (f"{name}_{k}" for k in range(2, len(names) + 3))
        first = f"{name}_" if _is_reserved(name) else name
        names[next(each for each in (first, *choices) if each not in names)] = None
    return list(names)


def _identifier(label: str) -> str:
    """C reserves names that start with an underscore, and C++ those that have two together."""
    name = "_".join(re.findall("[A-Za-z0-9]+", label[:_MAX_LENGTH]))
    return name if name[:1].isalpha() else f"x{name}"


def _is_reserved(name: str) -> bool:
    return name in _TAKEN or name.endswith("_t") or (name.isupper() and sum(map(str.isalpha, name)) > 2)


def _clash(name: str) -> str | None:
    if _is_reserved(name):
        return "that is a keyword of C or C++, or has the form of a macro or a type"
    if f"{name}_".startswith("lamina_"):
        return "Lamina's own functions start so"
    for symbol in (name + suffix for suffix in _SUFFIXES):
        if symbol in _GLOBAL_NAMES.split() or any(hasattr(library, symbol) for library in _c_libraries()):
            return f"the C library has a `{symbol}`"
    return None


@cache
def _c_libraries() -> list[ctypes.CDLL]:
    """This machine's, which stand for the target's."""
    return [ctypes.CDLL(path) for name in ("c", "m", "pthread") if (path := ctypes.util.find_library(name))]
