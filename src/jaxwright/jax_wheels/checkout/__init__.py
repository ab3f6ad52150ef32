"""JAX checkouts: where they are, what they define, and what has changed in them."""
