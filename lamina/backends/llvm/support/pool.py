"""The thread pool: `lamina_parallel_for(task, context, count, threads)` calls `task(context, index)` for each index.

The caller sits in seat 0 and each worker in a seat of its own. Every seat gets the same stretch of the indices on each
call, so that it finds its data in its cache; when that runs out it takes from the other seats. The caller only offers
the job to a worker, and withdraws the offer once no task is left, so it never waits for a thread that has not begun.
While one caller has the pool, any other runs its tasks by itself. With more seats than processors, nobody spins,
since that would keep a thread with work from running.

The result is 0, or the status of the failed task with the lowest index, however many threads there are.
"""

from enum import IntEnum

from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue

from lamina.backends.llvm.support import events, system
from lamina.backends.llvm.support.records import Record, add_zeroed_global
from lamina.dialects.upstream.llvm import POINTER
from lamina.passes.llvm.builder import FunctionBuilder, ModuleBuilder, Operand
from lamina.passes.llvm.function import STATUS
from lamina.target import Target

MAX_THREADS = 256
_THREADS_A_PROCESSOR = 4  # at most; waking any more costs more than their tasks
_STATUS_BITS = 24  # a failure is the task's index above its status, so that the least one is the first
_NO_FAILURE = -1


# Words that different threads write are 128 bytes apart, since a CPU fetches cache lines in pairs.
class _Pool(IntEnum):
    BUSY = 0
    WORKERS = 1
    TASK = 16
    CONTEXT = 17
    SEATS = 18  # that take part in this job
    FAILURE = 19
    PROCESSORS = 20  # the most that a caller who hired could use
    WORDS = 32


class _Seat(IntEnum):
    NEXT = 0
    END = 1
    OFFER = 16  # whoever swaps the 1 out of it has either accepted the job or withdrawn it
    NUMBER = 17
    WAKE = 18  # an event
    FINISHED = 32  # an event
    WORDS = 48


def define(module: ModuleBuilder, target: Target) -> None:
    b = FunctionBuilder(module, "lamina_parallel_for", [POINTER, POINTER, i64, i64], STATUS, exported=True)
    if system.has_threads(target):
        add_zeroed_global(module, "lamina.pool", _Pool.WORDS)
        add_zeroed_global(module, "lamina.seats", _Seat.WORDS * MAX_THREADS)
        events.define(module, target)
        _define_work(FunctionBuilder(module, "lamina.work", [i64], None, inlinable=False))
        _define_worker(FunctionBuilder(module, "lamina.worker", [POINTER], POINTER))
        _run_together(b)
    _run_alone(b)


def forget(b: FunctionBuilder) -> None:
    _pool(b).set(_Pool.BUSY, 0)
    _pool(b).set(_Pool.WORKERS, 0)
    _pool(b).set(_Pool.PROCESSORS, 0)


def _pool(b: FunctionBuilder) -> Record:
    return Record(b, b.address_of("lamina.pool"))


def _seat(b: FunctionBuilder, number: SSAValue) -> Record:
    return Record(b, b.offset(b.address_of("lamina.seats"), b.binary("mul", number, _Seat.WORDS.value)))


def _least(b: FunctionBuilder, x: SSAValue, y: Operand) -> SSAValue:
    return b.call("llvm.smin", [x, y], i64)


def _wait(b: FunctionBuilder, event: SSAValue) -> None:
    seats, processors = (b.peek(_pool(b).at(field)) for field in (_Pool.SEATS, _Pool.PROCESSORS))
    events.wait(b, event, spins=b.compare("sle", seats, processors))


def _define_work(b: FunctionBuilder) -> None:
    """`work(number)` runs tasks from that seat, and then from each of the others, until none is left."""
    pool = _pool(b)
    task, context, seats = pool.get(_Pool.TASK, POINTER), pool.get(_Pool.CONTEXT, POINTER), pool.get(_Pool.SEATS)
    with b.count(0, seats) as distance:
        seat = _seat(b, b.binary("urem", b.binary("add", b.arguments[0], distance), seats))
        end = seat.get(_Seat.END)
        with b.forever() as emptied:
            b.leave_unless(b.compare("slt", b.peek(seat.at(_Seat.NEXT)), end), emptied)
            index = b.atomic("add", seat.at(_Seat.NEXT), 1)
            b.leave_unless(b.compare("slt", index, end), emptied)
            rank = b.binary("shl", index, _STATUS_BITS)
            b.leave_unless(b.compare("ult", rank, b.peek(pool.at(_Pool.FAILURE))), emptied)
            status = b.emit("call", [task, context, index], STATUS)
            with b.when(b.compare("ne", status, 0)):
                b.atomic("umin", pool.at(_Pool.FAILURE), b.binary("or", rank, b.cast("zext", status, i64)))
    b.give()


def _define_worker(b: FunctionBuilder) -> None:
    seat = Record(b, b.arguments[0])
    with b.forever():
        _wait(b, seat.at(_Seat.WAKE))
        with b.when(b.compare("ne", b.atomic("xchg", seat.at(_Seat.OFFER), 0), 0)):
            b.call_void("lamina.work", seat.get(_Seat.NUMBER))
            events.signal(b, seat.at(_Seat.FINISHED))
    b.give(b.null())


def _run_together(b: FunctionBuilder) -> None:
    """Returns from the function, if the pool is wanted and free."""
    task, context, count, threads = b.arguments
    pool, wanted = _pool(b), _least(b, _least(b, count, threads), MAX_THREADS)
    with b.when(b.compare("sgt", wanted, 1)), b.when(b.compare("eq", b.atomic("xchg", pool.at(_Pool.BUSY), 1), 0)):
        seats = _hire(b, wanted)
        pool.set(_Pool.TASK, task)
        pool.set(_Pool.CONTEXT, context)
        pool.set(_Pool.SEATS, seats)
        pool.set(_Pool.FAILURE, _NO_FAILURE)
        _share_out(b, count, seats)
        _run_job(b, seats)
        failure = pool.get(_Pool.FAILURE)
        b.atomic("xchg", pool.at(_Pool.BUSY), 0)
        status = b.select(b.compare("ne", failure, _NO_FAILURE), b.binary("and", failure, (1 << _STATUS_BITS) - 1), 0)
        b.give(b.cast("trunc", status, STATUS))


def _run_alone(b: FunctionBuilder) -> None:
    task, context, count, _ = b.arguments
    with b.count(0, count) as index:
        status = b.emit("call", [task, context, index], STATUS)
        with b.when(b.compare("ne", status, 0)):
            b.give(status)
    b.give(b.constant(0, STATUS))


def _hire(b: FunctionBuilder, wanted: SSAValue) -> SSAValue:
    """Starts workers until `wanted` seats are filled or there is no room for more, and gives the number to use."""
    pool = _pool(b)
    with b.forever() as done:
        number = b.binary("add", pool.get(_Pool.WORKERS), 1)
        b.leave_unless(b.compare("slt", number, wanted), done)
        processors = b.call("llvm.smax", [system.allowed_processors(b), pool.get(_Pool.PROCESSORS)], i64)
        pool.set(_Pool.PROCESSORS, processors)
        b.leave_unless(b.compare("slt", number, b.binary("mul", processors, _THREADS_A_PROCESSOR)), done)
        seat = _seat(b, number)
        seat.set(_Seat.NUMBER, number)
        seat.set(_Seat.OFFER, 0)
        b.leave_unless(events.make(b, seat.at(_Seat.WAKE)), done)
        b.leave_unless(events.make(b, seat.at(_Seat.FINISHED)), done)
        b.leave_unless(system.start_thread(b, "lamina.worker", seat.address), done)
        pool.set(_Pool.WORKERS, number)
    return _least(b, number, wanted)


def _share_out(b: FunctionBuilder, count: SSAValue, seats: SSAValue) -> None:
    each, spare = b.binary("udiv", count, seats), b.binary("urem", count, seats)
    with b.count(0, seats) as number:
        seat = _seat(b, number)
        for field, before in ((_Seat.NEXT, number), (_Seat.END, b.binary("add", number, 1))):
            seat.set(field, b.binary("add", b.binary("mul", before, each), _least(b, before, spare)))


def _run_job(b: FunctionBuilder, seats: SSAValue) -> None:
    with b.count(1, seats) as number:
        seat = _seat(b, number)
        b.atomic("xchg", seat.at(_Seat.OFFER), 1)
        events.signal(b, seat.at(_Seat.WAKE))
    b.call_void("lamina.work", 0)
    with b.count(1, seats) as number:
        seat = _seat(b, number)
        with b.when(b.compare("eq", b.atomic("xchg", seat.at(_Seat.OFFER), 0), 0)):
            _wait(b, seat.at(_Seat.FINISHED))
