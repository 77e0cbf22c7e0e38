"""Rewrites by which neighbouring points share the work on their windows."""
