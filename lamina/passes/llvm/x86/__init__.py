"""Instruction selection rules for AVX2 and AVX-512."""
