"""Makes a scratch environment, runs a child process in it, and says how that ended.

with scratch.folder(context) as folder:
    environment = scratch.Environment.create(context, interpreter, folder / "env")
    environment.install(environment.resolve(["jax==0.12.1"]))
    result = environment.run(["python", "script.py"], cwd=folder, timeout=60)
    if result.status:
        print(scratch.Failure.of(result))
"""

from jaxwright.scratch.environment import (
    Environment,
    UnresolvableError,
    isolating_variables,
    version_in,
)
from jaxwright.scratch.failure import Failure
from jaxwright.scratch.folders import folder, kept_folder

__all__ = [
    "Environment",
    "Failure",
    "UnresolvableError",
    "folder",
    "isolating_variables",
    "kept_folder",
    "version_in",
]
