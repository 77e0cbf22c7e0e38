"""Scratch memory, aligned to a cache line.

- `void *lamina_allocate(list, count, size)` gives a block and links it into the caller's list, or gives null.
- `lamina_free(block)` unlinks it, and `lamina_free_all(list)` frees whatever an early return has left.

The C library hands large blocks back to the system, so that every call would fault their pages in again. A freed block
is therefore kept, up to a total, for the thread that used it, whose cache may still hold it. Large blocks get huge
pages, since a walk over small ones waits on the page tables. A system without threads gets neither.
"""

from collections.abc import Generator
from contextlib import contextmanager
from enum import IntEnum

from xdsl.dialects.builtin import i8, i64
from xdsl.ir import Block, SSAValue

from lamina.backends.llvm.support import system
from lamina.backends.llvm.support.records import Record, add_zeroed_global
from lamina.dialects.upstream.llvm import POINTER
from lamina.passes.llvm.builder import FunctionBuilder, ModuleBuilder
from lamina.target import CACHE_LINE_BYTES, Target

KEPT_BYTES = 256 << 20
_SMALLEST_KEPT = 32 << 10
_LEAST_CHARGE = 1 << 20  # against `KEPT_BYTES`, which bounds the length of the list too


class _Header(IntEnum):
    """The words before a block."""

    NEXT = -1
    LINK = -2  # the address of the pointer to this block
    BYTES = -3
    THREAD = -4
    BASE = -5  # what the C library gave


class _Kept(IntEnum):
    FIRST = 0  # the one freed last
    CHARGE = 1
    MUTEX = 2
    WORDS = MUTEX + system.MUTEX_WORDS


def define(module: ModuleBuilder, target: Target) -> None:
    _define_allocate(FunctionBuilder(module, "lamina_allocate", [POINTER, i64, i64], POINTER, exported=True), target)
    _define_free(FunctionBuilder(module, "lamina_free", [POINTER], None, exported=True, inlinable=False), target)
    _define_free_all(FunctionBuilder(module, "lamina_free_all", [POINTER], None, exported=True))
    if system.has_threads(target):
        add_zeroed_global(module, "lamina.kept", _Kept.WORDS)
        _define_trim(FunctionBuilder(module, "lamina.trim", [i64], None, inlinable=False))


def forget(b: FunctionBuilder) -> None:
    """Abandons the kept blocks, whose list another thread may have been changing."""
    kept = _kept(b)
    kept.set(_Kept.FIRST, b.null())
    kept.set(_Kept.CHARGE, 0)
    system.reset_mutex(b, kept.at(_Kept.MUTEX))


def _kept(b: FunctionBuilder) -> Record:
    return Record(b, b.address_of("lamina.kept"))


def _exists(b: FunctionBuilder, address: SSAValue) -> SSAValue:
    return b.compare("ne", address, b.null())


def _push(b: FunctionBuilder, block: Record, head: SSAValue) -> None:
    following = b.load(head, POINTER)
    block.set(_Header.NEXT, following)
    block.set(_Header.LINK, head)
    b.store(block.address, head)
    with b.when(_exists(b, following)):
        Record(b, following).set(_Header.LINK, block.at(_Header.NEXT))


def _unlink(b: FunctionBuilder, block: Record) -> None:
    following, link = block.get(_Header.NEXT, POINTER), block.get(_Header.LINK, POINTER)
    b.store(following, link)
    with b.when(_exists(b, following)):
        Record(b, following).set(_Header.LINK, link)


@contextmanager
def _each(b: FunctionBuilder, head: SSAValue) -> Generator[tuple[Record, Block]]:
    """A loop over a list, which may free the block that it is at. Gives that block, and the way out of the loop."""
    cursor = b.variable(b.load(head, POINTER))
    with b.forever() as done:
        block = Record(b, b.load(cursor, POINTER))
        b.leave_unless(_exists(b, block.address), done)
        b.store(block.get(_Header.NEXT, POINTER), cursor)
        yield block, done


def _charge(b: FunctionBuilder, block: Record) -> SSAValue:
    return b.call("llvm.umax", [block.get(_Header.BYTES), _LEAST_CHARGE], i64)


def _define_allocate(b: FunctionBuilder, target: Target) -> None:
    live, count, size = b.arguments
    with b.when(b.compare("ugt", count, b.binary("udiv", b.constant(system.largest_block(target)), size))):
        b.give(b.null())
    needed = b.binary("mul", count, size)
    with_header = b.binary("add", needed, 2 * CACHE_LINE_BYTES)
    if system.has_threads(target):
        with b.when(b.compare("uge", needed, _SMALLEST_KEPT)):
            reused = _take_kept(b, needed)
            with b.when(_exists(b, reused)):
                _push(b, Record(b, reused), live)
                b.give(reused)
        base = _from_linux(b, target, with_header)
    else:
        base = system.allocate(b, target, with_header)
    with b.when(_exists(b, base)):
        misalignment = b.binary("and", b.cast("ptrtoint", base, i64), CACHE_LINE_BYTES - 1)
        block = Record(b, b.offset(base, b.binary("sub", b.constant(2 * CACHE_LINE_BYTES), misalignment), i8))
        block.set(_Header.BASE, base)
        block.set(_Header.BYTES, needed)
        _push(b, block, live)
        b.give(block.address)
    b.give(b.null())


def _from_linux(b: FunctionBuilder, target: Target, size: SSAValue) -> SSAValue:
    """A new block, for which the kept ones make room if need be."""
    base = b.variable(system.allocate(b, target, size))
    with b.when(b.compare("eq", b.load(base, POINTER), b.null())):
        with system.holding(b, _kept(b).at(_Kept.MUTEX)):
            b.call_void("lamina.trim", 0)
        b.store(system.allocate(b, target, size), base)
    base = b.load(base, POINTER)
    with b.when(b.binary("and", _exists(b, base), b.compare("uge", size, 2 * system.HUGE_PAGE_BYTES))):
        system.ask_for_huge_pages(b, base, size)
    return base


def _take_kept(b: FunctionBuilder, needed: SSAValue) -> SSAValue:
    """A block that this thread freed, with at most a quarter to spare, or null."""
    kept, found, thread = _kept(b), b.variable(b.null()), system.this_thread(b)
    with system.holding(b, kept.at(_Kept.MUTEX)), _each(b, kept.at(_Kept.FIRST)) as (block, done):
        spare = b.binary("sub", block.get(_Header.BYTES), needed)
        fits = b.compare("ule", spare, b.binary("lshr", needed, 2))
        with b.when(b.binary("and", fits, b.compare("eq", block.get(_Header.THREAD), thread))):
            _unlink(b, block)
            kept.set(_Kept.CHARGE, b.binary("sub", kept.get(_Kept.CHARGE), _charge(b, block)))
            b.store(block.address, found)
            b.jump(done)
    return b.load(found, POINTER)


def _define_free(b: FunctionBuilder, target: Target) -> None:
    block = Record(b, b.arguments[0])
    _unlink(b, block)
    if system.has_threads(target):
        size = block.get(_Header.BYTES)
        with b.when(b.binary("and", b.compare("uge", size, _SMALLEST_KEPT), b.compare("ule", size, KEPT_BYTES))):
            _keep(b, block)
            b.give()
    system.free(b, block.get(_Header.BASE, POINTER))
    b.give()


def _keep(b: FunctionBuilder, block: Record) -> None:
    kept = _kept(b)
    block.set(_Header.THREAD, system.this_thread(b))
    with system.holding(b, kept.at(_Kept.MUTEX)):
        _push(b, block, kept.at(_Kept.FIRST))
        charge = b.binary("add", kept.get(_Kept.CHARGE), _charge(b, block))
        kept.set(_Kept.CHARGE, charge)
        with b.when(b.compare("ugt", charge, KEPT_BYTES)):
            b.call_void("lamina.trim", KEPT_BYTES)


def _define_free_all(b: FunctionBuilder) -> None:
    with _each(b, b.arguments[0]) as (block, _):
        b.call_void("lamina_free", block.address)
    b.give()


def _define_trim(b: FunctionBuilder) -> None:
    """`trim(limit)` keeps the newest blocks that fit the limit. Its caller holds the mutex."""
    kept = _kept(b)
    kept.set(_Kept.CHARGE, 0)
    with _each(b, kept.at(_Kept.FIRST)) as (block, _):
        charge = b.binary("add", kept.get(_Kept.CHARGE), _charge(b, block))
        stays = b.compare("ule", charge, b.arguments[0])
        kept.set(_Kept.CHARGE, b.select(stays, charge, kept.get(_Kept.CHARGE)))
        with b.when(b.binary("xor", stays, 1)):
            _unlink(b, block)
            system.free(b, block.get(_Header.BASE, POINTER))
    b.give()
