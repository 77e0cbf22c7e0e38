"""Keras's layers, a module for each family. `table.py` names them."""
