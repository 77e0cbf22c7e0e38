"""Passes on networks, and their lowering to `image` stages."""
