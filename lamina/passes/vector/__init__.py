"""Passes that turn marked loops into vectors, and narrow their lanes."""
