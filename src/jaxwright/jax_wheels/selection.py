"""Works out which wheels are asked for, in either of JAX's two command lines."""

import re

from jaxwright.errors import UsageError
from jaxwright.request.fields import Words, words
from jaxwright.request.flags import JaxWheelFlags
from jaxwright.wheel.distributions import NATIVE_KINDS

JAX_CACHE = "jax-cache"
#: Wheels that a checkout builds, and to which we add nothing.
PASS_THROUGH = re.compile(r"jax|jax-(rocm|oneapi)-(plugin|pjrt)|mosaic-gpu-cuda")
_PLATFORMS = {"cuda": "CUDA", "rocm": "ROCm", "oneapi": "oneAPI"}


def wheel_names(flags: JaxWheelFlags, notes: list[str]) -> set[str]:
    """Return the wheels to build, as `--wheels` would list them."""
    gpu = "rocm" if flags.enable_rocm or flags.build_gpu_kernel_plugin == "rocm" else "cuda"
    plugins = {f"jax-{gpu}-pjrt", f"jax-{gpu}-plugin"}
    is_enabled = flags.enable_cuda or flags.enable_rocm
    singles = {
        name
        for name, is_asked in (
            ("jax-cuda-pjrt", flags.build_cuda_pjrt_plugin),
            ("jax-cuda-plugin", flags.build_cuda_kernel_plugin),
            (f"jax-{gpu}-pjrt", flags.build_gpu_pjrt_plugin),
            (f"jax-{flags.build_gpu_kernel_plugin}-plugin", flags.build_gpu_kernel_plugin),
        )
        if is_asked
    }
    if flags.wheels not in ((), []):
        names = names_in("--wheels", flags.wheels)
        implied = singles or (plugins if flags.build_gpu_plugin else set())
        if implied - names or (is_enabled and gpu_platform(names) != _PLATFORMS[gpu]):
            raise UsageError(
                f"--wheels leaves out a {_PLATFORMS[gpu]} wheel that another flag asks for.",
                "Name every wheel in --wheels, and drop the other flag.",
            )
    elif singles:
        names = singles
        if flags.build_gpu_plugin:
            notes.append("--build_gpu_plugin has no effect: another flag names the wheel to build.")
    elif is_enabled or flags.build_gpu_plugin:
        names = {"jaxlib", *plugins}
        if not (is_enabled and flags.build_gpu_plugin):
            flag = f"--enable_{gpu}" if is_enabled else "--build_gpu_plugin"
            notes.append(f"{flag} builds all three wheels: jaxlib, PJRT and the GPU kernels.")
    else:
        names = {"jaxlib"}

    platform = gpu_platform(names)
    for flag in ("build_gpu_plugin", f"enable_{str(platform).lower()}"):
        if platform and getattr(flags, flag, None) is False:
            raise UsageError(f"--no{flag} contradicts the flag that asks for a {platform} wheel.")
    return names


def names_in(flag: str, given: Words) -> set[str]:
    kinds = [*(kind.value for kind in NATIVE_KINDS), JAX_CACHE]
    names = set()
    for word in " ".join(words(given)).replace("_", "-").split() or [""]:
        name = f"jax-{word}" if word.partition("-")[0] in _PLATFORMS else word
        if name not in kinds and not PASS_THROUGH.fullmatch(name):
            hint = f"Choose from {', '.join(kinds)}, or with a checkout any of JAX's own."
            raise UsageError(f"{flag} has no wheel called {word!r}.", hint)
        names.add(name)
    return names


def gpu_platform(names: set[str]) -> str | None:
    found = [title for word, title in _PLATFORMS.items() if any(word in name for name in names)]
    if len(found) > 1:
        raise UsageError(
            f"{found[0]} and {found[1]} wheels cannot be built in one run.",
            "Run one build for each.",
        )
    return found[0] if found else None
