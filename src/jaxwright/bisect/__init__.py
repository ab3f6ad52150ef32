"""Finds the JAX release that broke a command, what is at fault, and how to get past it."""
