"""Runs a program whose nodes are mapped to devices, and streams frames through any program."""
