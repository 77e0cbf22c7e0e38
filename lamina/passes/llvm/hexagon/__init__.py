"""Rules for Hexagon's HVX, whose vectors have 128 bytes, and neither floats nor 64-bit lanes."""
