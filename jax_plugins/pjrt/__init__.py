"""Registers the PJRT library that `plugin.json` describes. Installed under `jax_plugins`."""

import functools
import json
import logging
from pathlib import Path

logger = logging.getLogger(__name__)

#: Why the plugin did not start, or None. JAX ignores a plugin's failure, so checks look here.
failure: str | None = None


@functools.cache
def initialize() -> None:
    """JAX calls this; further calls do nothing."""
    global failure
    folder = Path(__file__).parent
    plugin = json.loads((folder / "plugin.json").read_bytes())
    try:
        # Private, but it is what JAX's guide for plugins says to call.
        from jax._src import xla_bridge

        xla_bridge.register_plugin(
            plugin["name"],
            priority=plugin["priority"],
            library_path=str(folder / plugin["library"]),
            options=plugin["options"] or None,
        )
    except Exception as error:
        failure = " ".join(str(error).split()) or type(error).__name__
        logger.warning(
            "The JAX plugin %s (PJRT API %s) did not start: %s",
            plugin["name"],
            plugin["api_version"] or "unknown",
            failure,
        )
        logger.debug("The plugin's failure in full:", exc_info=True)
