"""The code that all compiled programs share. It is built as IR, so that running needs no C compiler."""

from xdsl.dialects.builtin import ModuleOp

from lamina.backends.llvm.support import allocator, half, pool, system
from lamina.dialects import facts
from lamina.passes.llvm.builder import FunctionBuilder, ModuleBuilder
from lamina.runtime.native import AFTER_FORK
from lamina.target import Target


def support_module(target: Target) -> ModuleOp:
    """An `llvm`-level module that defines `native.SUPPORT_SYMBOLS` and `native.AFTER_FORK`."""
    builder = ModuleBuilder()
    define(builder, target)
    half.define(builder)
    return finished(builder, target)


def define(builder: ModuleBuilder, target: Target) -> None:
    """The thread pool and the allocator."""
    pool.define(builder, target)
    allocator.define(builder, target)

    # A forked child has none of its parent's threads, and any of them may have held a lock.
    after_fork = FunctionBuilder(builder, AFTER_FORK, [], None, exported=True)
    if system.has_threads(target):
        pool.forget(after_fork)
        allocator.forget(after_fork)
    after_fork.give()


def finished(builder: ModuleBuilder, target: Target) -> ModuleOp:
    module = ModuleOp(builder.ops())
    facts.put(module, facts.LEVEL, "llvm")
    facts.set_target(module, target)
    return module
