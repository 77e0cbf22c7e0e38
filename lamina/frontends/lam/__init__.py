"""The `.lam` language: source text to a module of the `image` level, or of `tensor` if it has networks."""

from lamina.frontends.lam.source import Source, parse

__all__ = ["Source", "parse"]
