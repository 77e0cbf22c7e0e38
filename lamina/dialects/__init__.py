"""What the IR can say: ops, types, verifiers and syntax."""
