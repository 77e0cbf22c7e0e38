"""Runs a pipeline on Dask arrays, a chunk at a time. `calling.py` is the way in."""
