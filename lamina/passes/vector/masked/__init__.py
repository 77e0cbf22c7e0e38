"""Vectorizes a loop whose rounds may take different paths, with a mask of the lanes that are on the one at hand."""
