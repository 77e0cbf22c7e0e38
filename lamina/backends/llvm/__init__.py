"""Machine code, through LLVM."""
