"""How many threads C callers get: what `lamina_set_threads` was told, or else what the process can keep busy."""

from enum import IntEnum

from xdsl.dialects.builtin import i32, i64
from xdsl.ir import SSAValue

from lamina.backends.llvm.support import pool, system
from lamina.backends.llvm.support.records import Record, add_zeroed_global
from lamina.passes.llvm.builder import FunctionBuilder, ModuleBuilder
from lamina.runtime.native import AFTER_FORK
from lamina.target import Target

SETTER = "lamina_set_threads"
_GROUP = "/sys/fs/cgroup"  # which in a container is the container's own


class _Threads(IntEnum):
    CHOSEN = 0
    USABLE = 1  # 0 before the first call
    WORDS = 2


def count(b: FunctionBuilder) -> SSAValue:
    return b.call("lamina_threads", [], i64)


def define(module: ModuleBuilder, target: Target) -> None:
    setter = FunctionBuilder(module, SETTER, [i32], None, exported=True)
    getter = FunctionBuilder(module, "lamina_threads", [], i64, exported=True)
    if system.has_threads(target):
        add_zeroed_global(module, "lamina.threads", _Threads.WORDS)
        setter.atomic("xchg", _threads(setter).at(_Threads.CHOSEN), setter.cast("sext", setter.arguments[0], i64))
    setter.give()
    getter.give(_counted(getter) if system.has_threads(target) else getter.constant(1))


def _threads(b: FunctionBuilder) -> Record:
    return Record(b, b.address_of("lamina.threads"))


def _counted(b: FunctionBuilder) -> SSAValue:
    usable, chosen = _threads(b).at(_Threads.USABLE), b.peek(_threads(b).at(_Threads.CHOSEN))
    with b.when(b.compare("eq", b.peek(usable), 0)), b.when(b.compare("eq", b.atomic("xchg", usable, _usable(b)), 0)):
        system.after_fork(b, AFTER_FORK)
    return b.call("llvm.smin", [b.select(b.compare("sgt", chosen, 0), chosen, b.peek(usable)), pool.MAX_THREADS], i64)


def _usable(b: FunctionBuilder) -> SSAValue:
    """The processors that affinity allows, or fewer under a quota of either version of control groups."""
    found = system.allowed_processors(b)
    older = (system.numbers_in(b, f"{_GROUP}/cpu/cpu.cfs_{name}_us")[0] for name in ("quota", "period"))
    for quota, period in (system.numbers_in(b, f"{_GROUP}/cpu.max"), older):
        # With no quota this wraps round to a huge number.
        share = b.binary("udiv", b.binary("sub", b.call("llvm.smax", [quota, 0], i64), 1), _positive(b, period, 2))
        found = b.call("llvm.umin", [found, b.binary("add", share, 1)], i64)
    return _positive(b, found, 1)


def _positive(b: FunctionBuilder, value: SSAValue, least: int) -> SSAValue:
    return b.call("llvm.smax", [value, least], i64)
