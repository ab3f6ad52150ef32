"""Builds jaxlib and its CUDA plugin wheels, and proves that they work."""

#: The variable in which the launcher names the virtual environment that ran it.
LAUNCHED_FROM = "JAXWRIGHT_LAUNCHED_FROM"
