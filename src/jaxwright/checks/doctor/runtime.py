"""Whether JAX imports, starts its plugins and computes."""

import os
import shlex
from pathlib import Path

from jaxwright.checks.doctor.context import IMPORT_JAX, DoctorContext
from jaxwright.checks.inspection import fix_commands, plugin_checks
from jaxwright.checks.inspection.installation import Plugin, has_gpu, with_real_folder
from jaxwright.checks.inspection.prober import Answer, jax_settings
from jaxwright.checks.report import CheckFailed, CheckSkipped, CheckWarned

_GPU_PLATFORMS = {"cuda", "rocm"}


def imports(doctor: DoctorContext) -> str:
    if doctor.on_cpu["plugins"].verdict:  # That process began with the import.
        _require(doctor, doctor.prober.ask_each([IMPORT_JAX])[0], "`import jax` fails")
    return "jax imports"


def discovery(doctor: DoctorContext) -> str:
    answer = doctor.on_cpu["plugins"]
    _require(doctor, answer, "starting the plugins fails")
    return plugin_checks.started(doctor.installation, answer.value())


def api_version(doctor: DoctorContext) -> str:
    installation = doctor.installation
    plugins = [*installation.cuda_plugins, *installation.named_plugins]
    answer = doctor.on_cpu["plugins"]
    for module, platform, library in [] if answer.verdict else answer.value()["libraries"]:
        owner = plugin_checks.owner_of(installation, module)
        # Loading libtpu calls out to a cloud's metadata server.
        if owner and platform != "tpu" and all(plugin.module != module for plugin in plugins):
            plugins.append(Plugin(owner, module, platform, Path(library)))
    return plugin_checks.api_versions(installation, doctor.prober, plugins)


def backend(doctor: DoctorContext) -> str:
    if doctor.on_cpu["plugins"].verdict:
        raise CheckSkipped("JAX does not start")
    for name in ("jit", "linalg"):
        _require(doctor, doctor.on_cpu[name], "JAX cannot compute on the CPU")
    return "jit and a linear solve agree with NumPy on the CPU"


def gpu_backend(doctor: DoctorContext) -> str:
    if not has_gpu():
        raise CheckSkipped("this machine has no NVIDIA GPU")
    if not doctor.installation.cuda_plugins:
        if os.environ.get("JAX_PLATFORMS") == "cpu":
            raise CheckSkipped("JAX_PLATFORMS=cpu")
        wanted = _jax_for_the_driver(doctor)
        detail = "this machine has an NVIDIA GPU, but JAX has no CUDA plugin and uses the CPU"
        raise CheckWarned(detail, doctor.pip("install", wanted))
    for answer in doctor.on_gpu:
        if answer.verdict:
            fix = f"jaxwright smoke --python={shlex.quote(str(doctor.installation.python))}"
            raise CheckFailed(answer.verdict.detail, f"{fix} --device=gpu  # narrows it down")
    return "jit and a linear solve agree with NumPy on the GPU"


def _jax_for_the_driver(doctor: DoctorContext) -> str:
    supported = doctor.driver.value().get("cuda", 0) // 1000
    jax = doctor.installation.packages["jax"]
    has_13 = any(requirement.name == "jax-cuda13-plugin" for requirement in jax.requirements)
    return f"jax[cuda{13 if has_13 and supported >= 13 else 12}]=={jax.release}"


def settings(doctor: DoctorContext) -> str:
    """The other checks run without the user's JAX_ variables."""
    if not (names := jax_settings()):
        raise CheckSkipped("no JAX_ variable is set")
    if platforms := os.environ.get("JAX_PLATFORMS"):
        known = set(doctor.on_cpu["plugins"].value()["platforms"])
        known |= {"gpu"} if known & _GPU_PLATFORMS else set()
        if unknown := [name for name in platforms.split(",") if name not in known]:
            detail = f"JAX_PLATFORMS names {unknown[0]!r}; JAX has {', '.join(sorted(known))}"
            raise CheckFailed(detail, "unset JAX_PLATFORMS")

    def failure(names: list[str]) -> str:
        env = {name: os.environ[name] for name in names}
        verdict = doctor.prober.ask_each([IMPORT_JAX], env=env)[0].verdict
        return verdict.detail if verdict else ""

    # Importing starts no backend and opens no cache.
    tried = [name for name in names if name != "JAX_PLATFORMS"]
    if tried and (detail := failure(tried)):
        bad = [name for name in tried if len(tried) == 1 or failure([name])] or tried
        fix = shlex.join(["unset", *bad])
        raise CheckFailed(f"with {' and '.join(bad)}, `import jax` fails: {detail}", fix)
    return f"JAX accepts {', '.join(names)}"


def _require(doctor: DoctorContext, answer: Answer, what: str) -> None:
    """Blames the innermost file that is not JAX's own, or else the innermost."""
    if not answer.verdict:
        return
    installation = doctor.installation
    files = [with_real_folder(file) for file in answer.files]
    owners = {file: installation.owner_of(file) for file in files}
    suspects = [
        file
        for file, owner in owners.items()
        if "jax_plugins" in file.parts or (owner and owner.name not in ("jax", "jaxlib"))
    ] or [file for file in files if owners[file]]
    if not suspects:
        raise CheckFailed(f"{what}: {answer.verdict.detail}", _reinstall_jax(doctor))
    file, owner = suspects[0], owners[suspects[0]]
    where = f"in {file}, {f'of {owner}' if owner else 'which belongs to no package'}"
    if not owner:
        fix = shlex.join(["rm", str(file)])
    elif owner.is_plugin:
        fix = fix_commands.of_plugin(installation, owner)
    else:
        fix = _reinstall_jax(doctor) if owner.name == "jax" else doctor.reinstall(owner)
    raise CheckFailed(f"{what}: {answer.verdict.detail}\n{where}", fix)


def _reinstall_jax(doctor: DoctorContext) -> str:
    return doctor.reinstall(*(p for p in doctor.installation.of_jax if p.name in ("jax", "jaxlib")))
