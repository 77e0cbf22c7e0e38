"""From the `llvm` level to machine code."""

from lamina.backends.llvm.codegen import assembly, llvm_ir, located_listings, object_code, support_object

__all__ = ["assembly", "llvm_ir", "located_listings", "object_code", "support_object"]
