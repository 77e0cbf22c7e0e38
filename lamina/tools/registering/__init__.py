"""The parts of `lamina register`: its files and its picture."""
