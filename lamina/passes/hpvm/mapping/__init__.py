"""Puts nodes on devices, and cuts a program into a part for each run of neighbours on one."""
