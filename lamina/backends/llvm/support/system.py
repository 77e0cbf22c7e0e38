"""Everything that the support code asks of the C library and of POSIX threads, on a 64-bit system."""

from collections.abc import Generator
from contextlib import contextmanager

from xdsl.dialects.builtin import i8, i32, i64
from xdsl.ir import SSAValue

from lamina.dialects.upstream.llvm import POINTER
from lamina.passes.llvm.builder import FunctionBuilder

# Room for the C library's own types.
SEMAPHORE_WORDS = 4
MUTEX_WORDS = 8
_SIGNAL_SET_WORDS = 16

HUGE_PAGE_BYTES = 2 << 20

_CLOCK_MONOTONIC = 1
_MADV_HUGEPAGE = 14
_SIG_SETMASK = 2


def allocate(b: FunctionBuilder, size: SSAValue) -> SSAValue:
    return b.call("malloc", [size], POINTER)


def ask_for_huge_pages(b: FunctionBuilder, address: SSAValue, size: SSAValue) -> None:
    """For those that lie wholly in the block, which is longer than one. A system without them ignores the request."""
    skipped = b.binary("and", b.binary("sub", b.constant(0), b.cast("ptrtoint", address, i64)), HUGE_PAGE_BYTES - 1)
    whole = b.binary("and", b.binary("sub", size, skipped), -HUGE_PAGE_BYTES)
    b.call("madvise", [b.offset(address, skipped, i8), whole, b.constant(_MADV_HUGEPAGE, i32)], i32)


def free(b: FunctionBuilder, address: SSAValue) -> None:
    b.call_void("free", address)


def nanoseconds(b: FunctionBuilder) -> SSAValue:
    time = b.stack_slot(i64, 2)
    b.call("clock_gettime", [b.constant(_CLOCK_MONOTONIC, i32), time], i32)
    return b.binary("add", b.binary("mul", b.load(time), 10**9), b.load(b.offset(time, 1)))


def this_thread(b: FunctionBuilder) -> SSAValue:
    return b.call("pthread_self", [], i64)


def start_thread(b: FunctionBuilder, function: str, argument: SSAValue) -> SSAValue:
    """Whether it started. It inherits a mask that blocks all signals, which leaves them to the host's own threads."""
    everything, before = (b.stack_slot(i64, _SIGNAL_SET_WORDS) for _ in range(2))
    how = b.constant(_SIG_SETMASK, i32)
    b.call("sigfillset", [everything], i32)
    b.call("pthread_sigmask", [how, everything, before], i32)
    status = b.call("pthread_create", [b.stack_slot(i64), b.null(), b.address_of(function), argument], i32)
    b.call("pthread_sigmask", [how, before, b.null()], i32)
    return b.compare("eq", status, 0)


def make_semaphore(b: FunctionBuilder, semaphore: SSAValue) -> SSAValue:
    """Whether it worked. The count starts at zero."""
    zero = b.constant(0, i32)
    return b.compare("eq", b.call("sem_init", [semaphore, zero, zero], i32), 0)


def post(b: FunctionBuilder, semaphore: SSAValue) -> None:
    b.call("sem_post", [semaphore], i32)


def sleep_on(b: FunctionBuilder, semaphore: SSAValue) -> None:
    with b.forever() as woken:  # a signal interrupts the wait
        b.leave_unless(b.compare("ne", b.call("sem_wait", [semaphore], i32), 0), woken)


def reset_mutex(b: FunctionBuilder, mutex: SSAValue) -> None:
    b.call("pthread_mutex_init", [mutex, b.null()], i32)


@contextmanager
def holding(b: FunctionBuilder, mutex: SSAValue) -> Generator[None]:
    """A mutex of all zeros is ready for use."""
    b.call("pthread_mutex_lock", [mutex], i32)
    yield
    b.call("pthread_mutex_unlock", [mutex], i32)
