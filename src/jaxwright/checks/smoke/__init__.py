"""Installs wheels and proves that they work."""
