"""Where a probe's bytecode goes: never into an environment of the user's."""

from pathlib import Path

from jaxwright import scratch
from jaxwright.checks.inspection.installation import Installation
from jaxwright.host.context import Context
from jaxwright.host.files import short_digest


def bytecode_option(context: Context, installation: Installation, folder: Path) -> str:
    """Return Python's option for it. Without bytecode, `import jax` takes three times as long."""
    if installation.python.is_relative_to(folder):
        return "-Xpycache_prefix="  # The usual place, since we made the environment.
    jax = installation.packages.get("jax")
    if not jax or any(jax.root.glob("jax/_src/__pycache__/api.*.pyc")):
        return "-B"
    kept = scratch.kept_folder(context, f"bytecode-{short_digest(str(installation.python))}")
    return f"-Xpycache_prefix={kept}"
