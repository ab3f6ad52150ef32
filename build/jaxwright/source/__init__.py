"""JAX checkouts: what they hold, what changed in them, and how their own build is run."""
