"""Writes a group of layers as a kernel: stages with a schedule, which are compiled on their own."""
