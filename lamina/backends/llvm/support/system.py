"""Everything that generated code asks of the C library and of POSIX threads.

Threads use the types and numbers of 64-bit Linux. On any other system, code keeps to standard C and to one thread.
"""

from collections.abc import Generator
from contextlib import contextmanager

from xdsl.dialects.builtin import IntegerType, i1, i8, i32, i64
from xdsl.ir import SSAValue

from lamina.backends.llvm.architectures import architecture, pointer_bits
from lamina.backends.llvm.support.records import text
from lamina.dialects.upstream.llvm import POINTER
from lamina.passes.llvm.builder import FunctionBuilder
from lamina.target import Target

# Room for the C library's own types.
SEMAPHORE_WORDS = 4
MUTEX_WORDS = 8
_SIGNAL_SET_WORDS = 16

HUGE_PAGE_BYTES = 2 << 20

_CLOCK_MONOTONIC = 1
_MADV_HUGEPAGE = 14
_SIG_SETMASK = 2
_CPU_SET_WORDS = 16
_LINE_BYTES = 64
_WITH_THESE_NUMBERS = ("x86_64", "aarch64", "riscv64", "ppc64", "ppc64le", "systemz", "loongarch64")


def has_threads(target: Target) -> bool:
    is_linux = "-linux" in target.triple and pointer_bits(target.triple) == 64
    return is_linux and architecture(target.triple) in _WITH_THESE_NUMBERS


def largest_block(target: Target) -> int:
    """In bytes. Sums of a few of these cannot overflow an `i64`, nor one of them with its header an address."""
    return 1 << 56 if pointer_bits(target.triple) == 64 else (1 << 31) - (1 << 10)


def _size(b: FunctionBuilder, target: Target, size: SSAValue) -> SSAValue:
    """As a `size_t`."""
    bits = pointer_bits(target.triple)
    return size if bits == 64 else b.cast("trunc", size, IntegerType(bits))


def allocate(b: FunctionBuilder, target: Target, size: SSAValue) -> SSAValue:
    return b.call("malloc", [_size(b, target, size)], POINTER)


def clear(b: FunctionBuilder, target: Target, address: SSAValue, size: SSAValue) -> None:
    b.call_void("llvm.memset", address, b.constant(0, i8), _size(b, target, size), b.constant(0, i1))


def copy(b: FunctionBuilder, target: Target, to: SSAValue, source: SSAValue, size: SSAValue) -> None:
    b.call_void("llvm.memcpy", to, source, _size(b, target, size), b.constant(0, i1))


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


def after_fork(b: FunctionBuilder, function: str) -> None:
    """Has every forked child call it."""
    b.call("pthread_atfork", [b.null(), b.null(), b.address_of(function)], i32)


def allowed_processors(b: FunctionBuilder) -> SSAValue:
    """By the process's affinity. A system with more than the set holds refuses, and they all count."""
    words, count = b.stack_slot(i64, _CPU_SET_WORDS), b.variable(b.constant(0))
    with b.count(0, _CPU_SET_WORDS) as k:
        b.store(-1, b.offset(words, k))
    b.call("sched_getaffinity", [b.constant(0, i32), 8 * _CPU_SET_WORDS, words], i32)
    with b.count(0, _CPU_SET_WORDS) as k:
        b.store(b.binary("add", b.load(count), b.call("llvm.ctpop", [b.load(b.offset(words, k))], i64)), count)
    return b.load(count)


def numbers_in(b: FunctionBuilder, path: str) -> tuple[SSAValue, SSAValue]:
    """The first two in a file, with zeros for those that it lacks."""
    line, rest = b.stack_slot(i8, _LINE_BYTES), b.stack_slot(POINTER)
    b.store(b.constant(0, i8), line)
    file = b.call("fopen", [text(b, path), text(b, "re")], POINTER)
    with b.when(b.compare("ne", file, b.null())):
        b.call("fgets", [line, b.constant(_LINE_BYTES, i32), file], POINTER)
        b.call("fclose", [file], i32)
    first = b.call("strtoll", [line, rest, b.constant(10, i32)], i64)
    return first, b.call("strtoll", [b.load(rest, POINTER), rest, b.constant(10, i32)], i64)


def hardware_capabilities(b: FunctionBuilder, entry: int) -> SSAValue:
    """A word of Linux's auxiliary vector."""
    return b.call("getauxval", [entry], i64)
