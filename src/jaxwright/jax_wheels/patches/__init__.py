"""Patch files: reading them, applying them, and editing them as Git commits."""
