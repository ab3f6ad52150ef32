"""Reads the facts that a request depends on, and makes a plan of the two."""
