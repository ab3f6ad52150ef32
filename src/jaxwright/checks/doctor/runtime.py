"""Whether JAX imports, starts its plugins and computes."""

import os
import shlex
from pathlib import Path

from jaxwright.checks.doctor import causes
from jaxwright.checks.doctor.context import DoctorContext, in_time
from jaxwright.checks.doctor.loading import Loading
from jaxwright.checks.doctor.session import NO_XLA_FLAGS, Run
from jaxwright.checks.inspection import plugin_checks
from jaxwright.checks.inspection.findings import Finding, Install, SetVariable
from jaxwright.checks.inspection.gpus import has_gpu
from jaxwright.checks.inspection.installation import Installation, Plugin
from jaxwright.checks.inspection.plugin_checks import NO_DRIVER
from jaxwright.checks.inspection.prober import TimedOut, is_jax_setting
from jaxwright.checks.report import CheckFailed, CheckSkipped


def imports(doctor: DoctorContext) -> str:
    if not (run := doctor.session.run()).imported:
        raise causes.of_session(doctor, "`import jax` fails", run)
    return "`import jax` works."


def backend(doctor: DoctorContext) -> str:
    """If the user's own run was on the CPU and went well, that is the proof."""
    if (run := doctor.session.run()).platform != "cpu" or run.failure:
        changes = [*doctor.session.culprits(), NO_XLA_FLAGS, SetVariable("JAX_PLATFORMS", "cpu")]
        if doctor.installation.cuda_plugins:
            changes += [SetVariable(*setting) for setting in NO_DRIVER.items()]
        if (run := doctor.session.run(*changes)).failure:
            raise causes.of_error(doctor, "JAX cannot compute on the CPU", run)
    return "jit and a linear solve agree with NumPy on the CPU."


def settings(doctor: DoctorContext) -> str:
    """The last word: whatever else passes, this is what the user gets."""
    if (run := doctor.session.run()).failure:
        raise causes.of_session(
            doctor, "JAX cannot compute in this folder, with your variables", run
        )
    names = sorted(filter(is_jax_setting, doctor.environ))
    among = f", among them {', '.join(names)}" if names else ""
    return f"JAX computes on the {run.platform} in this folder, with your variables{among}."


def discovery(loading: Loading) -> str:
    doctor, installation = loading.doctor, loading.doctor.installation
    _require_plugins(installation)
    if (answer := loading.answers["plugins"]).verdict:
        if not doctor.session.run().imported and doctor.wants("runtime.import"):
            raise CheckSkipped("The check runtime.import failed.")
        run = Run(answer.verdict.detail, answer.output, answer.files)
        raise causes.of_error(doctor, "The plugins do not start", run)
    found = answer.value()
    if faults := plugin_checks.start_up_faults(installation, found):
        files = [file for module in faults for file in found["files"].get(module, ())]
        raise causes.of_error(doctor, "", Run("\n".join(faults.values()), answer.output, files))
    return plugin_checks.started(installation, found)


def api_version(loading: Loading) -> str:
    doctor, installation = loading.doctor, loading.doctor.installation
    _require_plugins(installation)
    if (answer := loading.answers["plugins"]).verdict:
        raise CheckSkipped("JAX does not start.")
    plugins = [*installation.cuda_plugins, *installation.named_plugins]
    for module, platform, library in answer.value()["libraries"]:
        owner = plugin_checks.owner_of(installation, module)
        # Loading libtpu calls out to a cloud's metadata server.
        if owner and platform != "tpu" and all(plugin.module != module for plugin in plugins):
            plugins.append(Plugin(owner, module, platform, Path(library)))
    try:
        return plugin_checks.api_versions(installation, doctor.prober, plugins)
    except TimedOut:
        raise
    except CheckFailed as failure:
        raise causes.of_error(doctor, "", Run(failure.detail)) from None


def _require_plugins(installation: Installation) -> None:
    """Saves a process."""
    by_path = any(os.path.lexists(folder / "jax_plugins") for folder in installation.search_path)
    if not (by_path or any(package.is_plugin for package in installation.of_jax)):
        raise CheckSkipped("No plugin is installed.")


def gpu_backend(doctor: DoctorContext) -> str:
    if not has_gpu():
        raise CheckSkipped("This machine has no NVIDIA GPU.")
    if not doctor.installation.cuda_plugins:
        if doctor.environ.get("JAX_PLATFORMS") == "cpu":
            raise CheckSkipped("JAX_PLATFORMS=cpu turns the GPU off.")
        if doctor.session.run().platform == "gpu":
            return "JAX computes on the GPU."
        detail = "This machine has an NVIDIA GPU, but JAX has no CUDA plugin and uses the CPU."
        raise Finding(detail, Install(_jax_for_the_driver(doctor)), is_failure=False)
    calls, env = [("runtime.jit",), ("runtime.solve",)], {"JAX_PLATFORMS": "cuda"}
    for answer in in_time(doctor.prober.ask_each(calls, env=env, first=("runtime.start", "cuda"))):
        if answer.verdict:
            found = causes.of_error(doctor, "", Run(answer.verdict.detail, answer.output))
            python = shlex.quote(str(doctor.installation.python))
            hint = f"For more detail, run `jaxwright smoke --python={python} --device=gpu`."
            raise Finding(f"{found.detail}\n{hint}", *found.steps)
    return "jit and a linear solve agree with NumPy on the GPU."


def _jax_for_the_driver(doctor: DoctorContext) -> str:
    supported = doctor.driver.value().get("cuda", 0) // 1000
    jax = doctor.installation.packages["jax"]
    has_13 = any(requirement.name == "jax-cuda13-plugin" for requirement in jax.requirements)
    return f"jax[cuda{13 if has_13 and supported >= 13 else 12}]=={jax.release}"
