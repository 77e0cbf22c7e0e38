"""The code that all compiled programs share. It is built as IR, so that running needs no C compiler."""

from xdsl.dialects.builtin import ModuleOp

from lamina.backends.llvm.support import allocator, half, pool
from lamina.dialects import facts
from lamina.passes.llvm.builder import FunctionBuilder, ModuleBuilder
from lamina.runtime.native import AFTER_FORK
from lamina.target import Target


def support_module(target: Target) -> ModuleOp:
    """An `llvm`-level module that defines `native.SUPPORT_SYMBOLS` and `native.AFTER_FORK`."""
    builder = ModuleBuilder()
    pool.define(builder, target)
    allocator.define(builder)
    half.define(builder)

    # A forked child has none of its parent's threads, and any of them may have held a lock.
    after_fork = FunctionBuilder(builder, AFTER_FORK, [], None, exported=True)
    pool.forget(after_fork)
    allocator.forget(after_fork)
    after_fork.give()

    module = ModuleOp(builder.ops())
    facts.put(module, facts.LEVEL, "llvm")
    facts.set_target(module, target)
    return module
