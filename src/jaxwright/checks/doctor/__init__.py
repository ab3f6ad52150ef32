"""Says why an installed JAX is broken, and how to mend it. It changes nothing."""
