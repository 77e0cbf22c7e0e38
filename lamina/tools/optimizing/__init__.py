"""The parts of `lamina-opt`."""
