"""Wheels of PJRT libraries, which add a platform to JAX."""
