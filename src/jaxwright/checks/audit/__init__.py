"""Checks of any wheel that run none of its code."""
