"""From the `llvm` level to machine code."""

from lamina.backends.llvm.codegen import assembly, llvm_ir, object_code, support_object

__all__ = ["assembly", "llvm_ir", "object_code", "support_object"]
