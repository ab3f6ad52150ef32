"""Wheels: their names, archives, metadata and versions, and the splice that makes ours."""
