"""Says why JAX failed. A cause is named only on evidence, and without one there is no fix."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxwright.checks.doctor import files, machine, packages, shadows
from jaxwright.checks.doctor.context import DoctorContext
from jaxwright.checks.doctor.session import NO_USER_SITE, NO_WORKING_FOLDER, NO_XLA_FLAGS, Run
from jaxwright.checks.inspection.findings import (
    DropEntry,
    Finding,
    SetAside,
    SetVariable,
    Unexplained,
    VariableStep,
)
from jaxwright.checks.inspection.gpus import has_gpu
from jaxwright.checks.inspection.installation import Package, with_real_folder
from jaxwright.checks.inspection.integrity import some
from jaxwright.checks.inspection.prober import TimedOut
from jaxwright.checks.report import Verdict

_BUILT_FOR_NUMPY_1 = re.compile(
    r"compiled using NumPy 1\.x|_ARRAY_API not found|numpy\.dtype size changed"
    r"|numpy\._?core\.\w+ failed to import|Unknown NumPy dtype .* itemsize 0"
)
UNKNOWN = "The cause is unknown. The files of JAX and its dependencies are as they were installed."


def of_session(doctor: DoctorContext, what: str, run: Run) -> Finding:
    """For a failure of the user's own Python. It is run again without each suspect."""
    try:
        culprits = doctor.session.culprits()
        found = [_outside(doctor, culprit, culprits) for culprit in culprits]
    except TimedOut as lack:
        return Finding(f"{what}: {run.failure}\nThe cause was not found in time. {lack}")
    return _joined([f"{what}: {run.failure}"], found) if found else of_error(doctor, what, run)


def of_error(doctor: DoctorContext, what: str, run: Run) -> Finding:
    """For any failure, by what the process said and what is on disk."""
    installation, said = doctor.installation, f"{run.failure}\n{run.output}"
    stack = on_stack(doctor, run)
    # The innermost file that is not JAX's own, or else the innermost.
    suspects = [
        file
        for file, owner in stack.items()
        if "jax_plugins" in file.parts or (owner and owner.name not in ("jax", "jaxlib"))
    ] or [file for file, owner in stack.items() if owner]
    owner = stack[suspects[0]] if suspects else None
    lines = [f"{what}: {run.failure}" if what else run.failure]
    if suspects and what:
        lines.append(f"It fails in {suspects[0]}, which belongs to {owner or 'no package'}.")

    found = [
        *_in_packages(doctor, list(stack)),
        *machine.causes(installation, doctor.environ, said),
    ]
    is_explained = bool(found)
    if owner and _BUILT_FOR_NUMPY_1.search(said):
        lines.append(f"{owner} was built for NumPy 1, and a later NumPy is installed.")
    elif not found:
        lines.append(UNKNOWN)
    if owner and owner.is_plugin and not owner.project and not any(f.steps for f in found):
        found.append(Finding(f"If you do not need {owner.name}, you can uninstall it."))
    joined = _joined(lines, found)
    return joined if is_explained else Unexplained(joined.detail)


def on_stack(doctor: DoctorContext, run: Run) -> dict[Path, Package | None]:
    return {file: doctor.installation.owner_of(file) for file in map(with_real_folder, run.files)}


def _joined(lines: Sequence[str], found: Sequence[Finding]) -> Finding:
    detail = "\n".join([*lines, *(finding.detail for finding in found)])
    return Finding(detail, *(step for finding in found for step in finding.steps))


def _outside(doctor: DoctorContext, step: VariableStep, culprits: list[VariableStep]) -> Finding:
    if step == NO_WORKING_FOLDER:
        return _working_folder(doctor, culprits)
    if step == NO_USER_SITE:
        return Finding(f"JAX works without the user site, {doctor.installation.user_site}.", step)
    if step == NO_XLA_FLAGS:
        return Finding("JAX works without XLA_FLAGS. The check flags.xla names the flag.")
    if isinstance(step, DropEntry):
        return Finding(f"JAX works without the {step.variable} entry {step.entry or '.'}.", step)
    if step.variable == "JAX_PLATFORMS":
        return _platforms(doctor, [other for other in culprits if other != step])
    return Finding(f"JAX works without {step.variable}.", step)


def _working_folder(doctor: DoctorContext, culprits: list[VariableStep]) -> Finding:
    here, sound = Path.cwd(), doctor.session.run(*culprits)
    failed = doctor.session.run(*(step for step in culprits if step != NO_WORKING_FOLDER))
    hiders = {file for name in sound.modules if (file := shadows.module_in(here, name))}
    # The environment itself may lie in this folder.
    installed = [folder for folder in doctor.installation.search_path if folder != here]
    for file in map(Path, failed.files):
        if file.is_relative_to(here) and not any(map(file.resolve().is_relative_to, installed)):
            hiders.add(file)
    advice, steps = shadows.way_out(hiders)
    lines = [
        f"JAX imports {file} from the working folder, and works without it." for file in hiders
    ]
    return Finding("\n".join([*filter(None, [some(sorted(lines))]), *advice]), *steps)


def _platforms(doctor: DoctorContext, others: list[VariableStep]) -> Finding:
    """Keeps as much as it can of what the user asked for."""
    value = doctor.environ["JAX_PLATFORMS"]
    names = list(dict.fromkeys(re.findall(r"\w+", value.lower())))
    lines = [f"JAX works without JAX_PLATFORMS={value}."]
    if (
        doctor.installation.cuda_plugins
        and {"gpu", "rocm"} & {*names}
        and {"gpu", "cuda"} & {*names}
    ):
        names = list(dict.fromkeys("cuda" if n in ("gpu", "rocm") else n for n in names))
        lines.append("`gpu` asks for rocm as well as cuda, and only the CUDA plugin is installed.")
        lines.append("Use JAX_PLATFORMS=cuda, and add cpu on a machine that has no GPU.")
    if "cuda" in names and doctor.installation.cuda_plugins and has_gpu():
        if ",".join(names) == value:  # Unsetting it would only hide that.
            return Finding("JAX cannot use the GPU. The checks cuda.* and gpu.backend say why.")
        return Finding("\n".join(lines), SetVariable("JAX_PLATFORMS", ",".join(names)))
    if "cuda" in names and doctor.installation.cuda_plugins and "cpu" not in names:
        names.append("cpu")
    step = SetVariable("JAX_PLATFORMS", ",".join(names))
    if doctor.session.run(*others, step).failure:
        step = SetVariable("JAX_PLATFORMS")
    return Finding("\n".join(lines), step)


def _in_packages(doctor: DoctorContext, stack: Sequence[Path]) -> Iterator[Finding]:
    """What the `packages` checks find, but now with the hashes of NumPy and its kin."""
    installation = doctor.installation
    for check in (packages.versions, packages.cuda_majors, packages.requirements):
        with contextlib.suppress(Verdict):
            try:
                check(doctor)
            except Finding as finding:
                yield Finding(finding.detail.partition("\n")[0], *finding.steps)
    if damage := files.damage(installation, [*installation.of_jax, *installation.dependencies]):
        yield damage
    for root, names in files.unowned(installation).items():
        for name in (name for name in names if root / name in stack):
            # A plugin's folder would still be found without the one file.
            name = "/".join(Path(name).parts[:2]) if name.startswith("jax_plugins/") else name
            if files.holds_nothing_owned(installation, root, name):
                yield Finding(f"No package has {root / name}.", SetAside(root, (name,)))
