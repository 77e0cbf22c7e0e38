"""Passes over scalar loop nests."""
