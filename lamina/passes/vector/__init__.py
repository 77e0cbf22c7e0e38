"""Passes over vector code."""
