"""Passes over stages."""
