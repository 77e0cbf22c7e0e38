"""Passes over explicit graphs."""
