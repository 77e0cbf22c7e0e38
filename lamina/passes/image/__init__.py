"""Passes over stages. `order` lists them, and `rewriting` and `outlining` have what they share."""
