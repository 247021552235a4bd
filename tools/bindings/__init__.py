"""Derives the bindings of the eager operations from one table."""
