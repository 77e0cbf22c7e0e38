"""IR to IR: one folder per level, one file per pass."""
