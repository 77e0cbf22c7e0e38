"""Passes that take a hand-written module, which has no `lamina.*` attributes, to what the lower levels expect."""
