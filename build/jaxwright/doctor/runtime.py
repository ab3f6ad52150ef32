"""Whether JAX imports, starts its plugins and computes."""

import os
import shlex
from pathlib import Path

from jaxwright.doctor.patient import IMPORT_JAX, Patient
from jaxwright.inspection import mending, plugin_checks
from jaxwright.inspection.installation import Plugin, has_gpu, with_real_folder
from jaxwright.inspection.prober import Answer, jax_settings
from jaxwright.report import CheckFailed, CheckSkipped, CheckWarned

_GPU_PLATFORMS = {"cuda", "rocm"}


def imports(patient: Patient) -> str:
    if patient.on_cpu["plugins"].verdict:  # That process began with the import.
        _require(patient, patient.prober.ask_each([IMPORT_JAX])[0], "`import jax` fails")
    return "jax imports"


def discovery(patient: Patient) -> str:
    answer = patient.on_cpu["plugins"]
    _require(patient, answer, "starting the plugins fails")
    return plugin_checks.started(patient.installation, answer.value())


def api_version(patient: Patient) -> str:
    installation = patient.installation
    plugins = [*installation.cuda_plugins, *installation.named_plugins]
    answer = patient.on_cpu["plugins"]
    for module, platform, library in [] if answer.verdict else answer.value()["libraries"]:
        owner = plugin_checks.owner_of(installation, module)
        # Loading libtpu calls out to a cloud's metadata server.
        if owner and platform != "tpu" and all(plugin.module != module for plugin in plugins):
            plugins.append(Plugin(owner, module, platform, Path(library)))
    return plugin_checks.api_versions(installation, patient.prober, plugins)


def backend(patient: Patient) -> str:
    if patient.on_cpu["plugins"].verdict:
        raise CheckSkipped("JAX does not start")
    for name in ("jit", "linalg"):
        _require(patient, patient.on_cpu[name], "JAX cannot compute on the CPU")
    return "jit and a linear solve agree with NumPy on the CPU"


def gpu_backend(patient: Patient) -> str:
    if not has_gpu():
        raise CheckSkipped("this machine has no NVIDIA GPU")
    if not patient.installation.cuda_plugins:
        if os.environ.get("JAX_PLATFORMS") == "cpu":
            raise CheckSkipped("JAX_PLATFORMS=cpu")
        wanted = _jax_for_the_driver(patient)
        detail = "this machine has an NVIDIA GPU, but JAX has no CUDA plugin and uses the CPU"
        raise CheckWarned(detail, patient.pip("install", wanted))
    for answer in patient.on_gpu:
        if answer.verdict:
            fix = f"jaxwright smoke --python={shlex.quote(str(patient.installation.python))}"
            raise CheckFailed(answer.verdict.detail, f"{fix} --device=gpu  # narrows it down")
    return "jit and a linear solve agree with NumPy on the GPU"


def _jax_for_the_driver(patient: Patient) -> str:
    supported = patient.driver.value().get("cuda", 0) // 1000
    jax = patient.installation.packages["jax"]
    has_13 = any(requirement.name == "jax-cuda13-plugin" for requirement in jax.requirements)
    return f"jax[cuda{13 if has_13 and supported >= 13 else 12}]=={jax.release}"


def settings(patient: Patient) -> str:
    """The other checks run without the user's JAX_ variables."""
    if not (names := jax_settings()):
        raise CheckSkipped("no JAX_ variable is set")
    if platforms := os.environ.get("JAX_PLATFORMS"):
        known = set(patient.on_cpu["plugins"].value()["platforms"])
        known |= {"gpu"} if known & _GPU_PLATFORMS else set()
        if unknown := [name for name in platforms.split(",") if name not in known]:
            detail = f"JAX_PLATFORMS names {unknown[0]!r}; JAX has {', '.join(sorted(known))}"
            raise CheckFailed(detail, "unset JAX_PLATFORMS")

    def failure(names: list[str]) -> str:
        env = {name: os.environ[name] for name in names}
        verdict = patient.prober.ask_each([IMPORT_JAX], env=env)[0].verdict
        return verdict.detail if verdict else ""

    # Importing starts no backend and opens no cache.
    tried = [name for name in names if name != "JAX_PLATFORMS"]
    if tried and (detail := failure(tried)):
        bad = [name for name in tried if len(tried) == 1 or failure([name])] or tried
        fix = shlex.join(["unset", *bad])
        raise CheckFailed(f"with {' and '.join(bad)}, `import jax` fails: {detail}", fix)
    return f"JAX accepts {', '.join(names)}"


def _require(patient: Patient, answer: Answer, what: str) -> None:
    """Blames the innermost file that is not JAX's own, or else the innermost."""
    if not answer.verdict:
        return
    installation = patient.installation
    files = [with_real_folder(file) for file in answer.files]
    owners = {file: installation.owner_of(file) for file in files}
    suspects = [
        file
        for file, owner in owners.items()
        if "jax_plugins" in file.parts or (owner and owner.name not in ("jax", "jaxlib"))
    ] or [file for file in files if owners[file]]
    if not suspects:
        raise CheckFailed(f"{what}: {answer.verdict.detail}", _reinstall_jax(patient))
    file, owner = suspects[0], owners[suspects[0]]
    where = f"in {file}, {f'of {owner}' if owner else 'which belongs to no package'}"
    if not owner:
        fix = shlex.join(["rm", str(file)])
    elif owner.is_plugin:
        fix = mending.of_plugin(installation, owner)
    else:
        fix = _reinstall_jax(patient) if owner.name == "jax" else patient.reinstall(owner)
    raise CheckFailed(f"{what}: {answer.verdict.detail}\n{where}", fix)


def _reinstall_jax(patient: Patient) -> str:
    return patient.reinstall(
        *(p for p in patient.installation.of_jax if p.name in ("jax", "jaxlib"))
    )
