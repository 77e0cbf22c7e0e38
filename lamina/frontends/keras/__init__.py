"""Keras's layers, and its `.keras` and `.h5` files: a model to a module of the `tensor` level."""

from lamina.frontends.keras.importing import read

__all__ = ["read"]
