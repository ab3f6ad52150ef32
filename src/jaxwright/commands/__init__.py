"""What each function of `jaxwright.api` does."""
