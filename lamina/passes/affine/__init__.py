"""Passes that spell out math functions, quotients and affine maps in scalar loops, ahead of the vectorizer."""
