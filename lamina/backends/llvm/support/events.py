"""A counting event with one waiter, which may spin for a moment before it sleeps. Only sleep needs a system call."""

from enum import IntEnum

from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from lamina.backends.llvm.architectures import architecture
from lamina.backends.llvm.support import system
from lamina.backends.llvm.support.records import Record
from lamina.dialects.upstream.llvm import POINTER
from lamina.passes.llvm.builder import FunctionBuilder, ModuleBuilder
from lamina.target import Target

_SPIN_NANOSECONDS = 100_000
_LOOKS_BETWEEN_CLOCK_READINGS = 64


class _Event(IntEnum):
    COUNT = 0  # signals not yet waited for, or -1 while the waiter sleeps
    SEMAPHORE = 1


def make(b: FunctionBuilder, address: SSAValue) -> SSAValue:
    """Whether it worked. An event takes `1 + system.SEMAPHORE_WORDS` words."""
    event = Record(b, address)
    event.set(_Event.COUNT, 0)
    return system.make_semaphore(b, event.at(_Event.SEMAPHORE))


def signal(b: FunctionBuilder, address: SSAValue) -> None:
    event = Record(b, address)
    with b.when(b.compare("slt", b.atomic("add", event.at(_Event.COUNT), 1), 0)):
        system.post(b, event.at(_Event.SEMAPHORE))


def wait(b: FunctionBuilder, address: SSAValue, spins: SSAValue) -> None:
    event = Record(b, address)
    with b.when(spins):
        b.call_void("lamina.spin", event.at(_Event.COUNT))
    with b.when(b.compare("sle", b.atomic("sub", event.at(_Event.COUNT), 1), 0)):
        system.sleep_on(b, event.at(_Event.SEMAPHORE))


def define(module: ModuleBuilder, target: Target) -> None:
    """`spin(count)` returns once the count is positive, or the time for spinning is up."""
    b = FunctionBuilder(module, "lamina.spin", [POINTER], None, inlinable=False)
    deadline = b.binary("add", system.nanoseconds(b), _SPIN_NANOSECONDS)
    with b.forever() as done:
        with b.count(0, _LOOKS_BETWEEN_CLOCK_READINGS):
            b.leave_unless(b.compare("sle", b.peek(b.arguments[0]), 0), done)
            _relax(b, target)
        b.leave_unless(b.compare("slt", system.nanoseconds(b), deadline), done)
    b.give()


def _relax(b: FunctionBuilder, target: Target) -> None:
    """Lets the core's other hardware thread run."""
    if architecture(target.triple) == "x86_64":
        b.call_void("llvm.x86.sse2.pause")
    elif architecture(target.triple) == "aarch64":
        b.call_void("llvm.aarch64.hint", b.constant(1, i32))
