"""The passes that tidy any level: `canonicalize`, `cse` and `dce`. Each takes time in proportion to the module."""
