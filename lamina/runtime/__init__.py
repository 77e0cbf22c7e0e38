"""Calling what was compiled. Never imports xDSL."""
