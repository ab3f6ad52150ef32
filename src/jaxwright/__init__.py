"""Builds jaxlib and its CUDA plugin wheels, and proves that they work. See `jaxwright.api`."""

from pathlib import Path

__version__ = "0.2.0"

PACKAGE = Path(__file__).resolve().parent
#: The variable in which the launcher names the virtual environment that ran it.
LAUNCHED_FROM = "JAXWRIGHT_LAUNCHED_FROM"
