"""The way down to the `llvm` dialect."""
