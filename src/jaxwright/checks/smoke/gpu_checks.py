"""The checks of the CUDA wheels that need no GPU."""

import functools
import shutil
from collections.abc import Sequence
from pathlib import Path

from jaxwright.checks.inspection.gpus import LOG_COMPILER, compiler_in
from jaxwright.checks.inspection.installation import Kernels
from jaxwright.checks.inspection.plugin_checks import NO_DRIVER
from jaxwright.checks.inspection.prober import Answer
from jaxwright.checks.report import CheckFailed, CheckSkipped
from jaxwright.checks.smoke.cache_checks import TOLERANT, settings_for
from jaxwright.checks.smoke.context import SmokeContext
from jaxwright.frozen import frozen
from jaxwright.wheel import fatbin

_GPUS = ("A100", "H100")


def require_cuda_plugin(smoke: SmokeContext) -> None:
    if not smoke.installation.cuda_plugins:
        raise CheckSkipped("No CUDA plugin is installed.")


@frozen
class _Compiles:
    smoke: SmokeContext

    @classmethod
    def of(cls, smoke: SmokeContext) -> "_Compiles":
        require_cuda_plugin(smoke)
        return smoke.once("compiles", lambda: cls(smoke))

    @functools.cached_property
    def folder(self) -> Path:
        return self.smoke.prober.new_folder()

    @functools.cached_property
    def first(self) -> list[Answer]:
        return self.run(LOG_COMPILER)

    def run(self, settings: dict[str, str], gpus: Sequence[str] = _GPUS) -> list[Answer]:
        with_kernel = self.smoke.installation.has_our_kernel("cuda")
        calls = [("gpu.compile_for", gpu, with_kernel) for gpu in gpus]
        env = NO_DRIVER | settings_for(self.folder) | TOLERANT | settings
        return self.smoke.prober.ask_each(calls, env=env)


def compiles(smoke: SmokeContext) -> str:
    for answer in _Compiles.of(smoke).first:
        answer.value()
    with_kernel = " with our kernel" * smoke.installation.has_our_kernel("cuda")
    compiler = compiler_in(answer.output).partition(" (")[0]
    using = f", using {compiler}" if compiler else ""
    return f"The plugin compiled for an A100 and an H100{with_kernel}{using}."


def entry(smoke: SmokeContext) -> str:
    work = _Compiles.of(smoke)
    if "serialize_executable(): incompatible" in work.first[0].output:
        raise CheckSkipped("This JAX is too old to store what it compiles without a device.")
    is_counted = all(answer.value()["writes"] for answer in work.first)
    if not (is_counted and any(path.is_file() for path in work.folder.rglob("*"))):
        raise CheckFailed("A program compiled for a GPU was not written to the cache.")
    return "Both programs were written to the cache."


def key(smoke: SmokeContext) -> str:
    work = _Compiles.of(smoke)
    first = [answer.value()["keys"] for answer in work.first]
    if not all(first):
        raise CheckFailed("JAX made no cache key for a program compiled for a GPU.")
    if first[0] == first[1]:
        raise CheckFailed("An A100 and an H100 have the same cache key.")
    # Loading an entry needs a GPU. The folder's name stays, since it can be part of the key.
    shutil.rmtree(work.folder)
    work.folder.mkdir()
    if first != [answer.value()["keys"] for answer in work.run({"PYTHONHASHSEED": "1"})]:
        raise CheckFailed("A second process has another cache key for the same program and GPU.")
    return "The cache key is the same in a second process, and differs between the two GPUs."


def xla_caches(smoke: SmokeContext) -> str:
    """XLA writes its own caches inside JAX's folder, which has to exist by then."""
    folder = smoke.prober.new_folder() / "not made yet"
    settings = settings_for(folder) | TOLERANT | {"JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES": "all"}
    _Compiles.of(smoke).run(settings, ["H100"])[0].value()
    return "The plugin compiled for an H100 with XLA's own caches on, in a new folder."


def architectures(smoke: SmokeContext) -> str:
    libraries = [found for found in smoke.installation.kernels if found.platform == "cuda"]
    if not libraries:
        raise CheckSkipped("No wheel lists CUDA kernels in a targets.json.")
    return "\n".join(map(held_architectures, libraries))


def held_architectures(kernels: Kernels) -> str:
    try:
        held = set(fatbin.architectures(kernels.library.read_bytes()))
    except OSError as error:
        raise CheckFailed(f"{kernels.library} cannot be read: {error.strerror}") from None
    # A fat binary's directory does not tell sm_90a from sm_90.
    missing = [name for name in kernels.architectures if name.rstrip("af") not in held]
    if missing or not held:
        raise CheckFailed(f"{kernels.library} holds no code for {', '.join(missing) or 'any GPU'}.")
    listing = " ".join(kernels.architectures or sorted(held))
    return f"{kernels.package.name} holds code for {listing}."
