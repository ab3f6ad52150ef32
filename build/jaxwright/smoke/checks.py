"""The smoke checks. Each returns what it saw, or raises CheckFailed or CheckSkipped.

The device checks are written once, so the GPU's differ from the CPU's only by a name.
"""

from collections.abc import Callable
from pathlib import Path

from jaxwright.smoke.subject import CheckFailed, CheckSkipped, Subject, has_gpu
from jaxwright.wheel.kinds import Kind, Project

# With this the plugin loads and compiles, though there is no driver.
_NO_DRIVER = {"JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1"}


def installed_files(subject: Subject) -> str:
    wheels = [wheel for wheel in subject.wheels if wheel.project]
    if not wheels:
        raise CheckSkipped("no wheels were given to compare with")
    site_packages = Path(subject.probe("site_packages"))
    members = [
        member
        for wheel in wheels
        for member in wheel.archive.payload().values()
        if not member.name.partition("/")[0].endswith(".data")
    ]
    for member in members:
        if not member.matches(site_packages / member.name):
            raise CheckFailed(f"the installed {member.name} is not the file that RECORD lists")
    return f"all {len(members)} installed files have the wheels' hashes"


def discovery(subject: Subject) -> str:
    package = subject.pjrt.package.replace("/", ".") if subject.pjrt else ""
    started = subject.probe("discovery", package, env=_NO_DRIVER)
    if not started:
        raise CheckSkipped("these wheels hold no plugin")
    return f"JAX found {', '.join(started)}"


def backend(subject: Subject, platform: str) -> str:
    kind = subject.probe("backend", platform, env={"JAX_PLATFORMS": platform})
    return f"the {platform} backend started on {kind}, and jit agrees with NumPy"


def kernel(subject: Subject, platform: str) -> str:
    project = _kernels_of(subject) if platform == "cuda" else Project(Kind.JAXLIB)
    subject.probe("kernel", project.name, env={"JAX_PLATFORMS": platform})
    return f"jaxwright_axpy ran on {platform}, and agrees with NumPy"


def cache_hit(subject: Subject, platform: str) -> str:
    settings = {"JAX_PLATFORMS": platform, **_new_cache(subject)}
    first, second = (subject.probe("cached_program", env=settings) for _ in range(2))
    if (first["hits"], first["misses"]) != (0, 1):
        raise CheckFailed(f"the first process wrote {first['misses']} entries instead of one")
    if (second["hits"], second["misses"]) != (1, 0):
        raise CheckFailed("the second process compiled again instead of using the cache")
    if first["result"] != second["result"]:
        raise CheckFailed("the cached program gave another result than the compiled one")
    return f"a miss, then a hit in a second process with the same result, on {platform}"


def gpu_compile(subject: Subject) -> str:
    with_kernel = subject.probe("compile_for_gpu", _kernels_of(subject).name, env=_NO_DRIVER)
    return "the plugin compiled for an H100" + (" with our kernel" if with_kernel else "")


def _on_gpu(check: Callable[[Subject, str], str]) -> Callable[[Subject], str]:
    def run(subject: Subject) -> str:
        if subject.device == "cpu":
            raise CheckSkipped("--device=cpu")
        if has_gpu() and subject.pjrt:
            return check(subject, "cuda")
        lack = "no CUDA plugin is installed" if has_gpu() else "this machine has no NVIDIA GPU"
        if subject.device == "gpu":
            raise CheckFailed(f"--device=gpu, but {lack}")
        raise CheckSkipped(lack)

    return run


def _kernels_of(subject: Subject) -> Project:
    if subject.pjrt is None:
        raise CheckSkipped("no CUDA plugin is installed")
    return Project(Kind.KERNELS, subject.pjrt.cuda_major)


def _new_cache(subject: Subject) -> dict[str, str]:
    return {
        "JAX_ENABLE_COMPILATION_CACHE": "true",
        "JAX_COMPILATION_CACHE_DIR": str(subject.new_folder()),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "0",
        "JAX_COMPILATION_CACHE_MAX_SIZE": "-1",
        "JAX_RAISE_PERSISTENT_CACHE_ERRORS": "true",
    }


ON_GPU = {
    "gpu.backend": _on_gpu(backend),
    "gpu.kernel": _on_gpu(kernel),
    "gpu.cache": _on_gpu(cache_hit),
}

CHECKS: dict[str, Callable[[Subject], str]] = {
    "install.files": installed_files,
    "plugin.discovery": discovery,
    "runtime.backend": lambda subject: backend(subject, "cpu"),
    "runtime.kernel": lambda subject: kernel(subject, "cpu"),
    "cache.hit": lambda subject: cache_hit(subject, "cpu"),
    "gpu.compile": gpu_compile,
    **ON_GPU,
}
