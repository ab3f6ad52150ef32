"""Makes the wheel of a project: its own build, then the repair, then claims that are true."""

import tempfile
from pathlib import Path

from packaging.version import Version

from jaxwright import cuda
from jaxwright.errors import JaxwrightError
from jaxwright.host.context import Context
from jaxwright.host.files import HashedFile
from jaxwright.kernels import diagnostics
from jaxwright.kernels.project.plan import ProjectBuild
from jaxwright.pipeline.built import BuiltWheel
from jaxwright.wheel import ffi, jax_requirements, machine_paths, metadata, versions
from jaxwright.wheel.info import WheelInfo


def make(context: Context, project: ProjectBuild, timestamp: int, scratch: Path) -> BuiltWheel:
    """The build always runs, because it may read anything. ccache makes a repeat quick."""
    from jaxwright.kernels.project import backend, repair  # A dry run needs neither.

    for name in ("CC", "CXX", "CUDACXX"):
        if context.environ.get(name):
            context.console.note(f"{name} has no effect: the build gets our compilers.")
    with backend.opened(context, project) as hooks:
        hooks.install_requirements()
        built = WheelInfo.of(hooks.build(f"Building {project.title}"))
        with context.console.step("Repairing the wheel"):
            repaired = repair.repair(context, hooks, built)
        details, notes, warnings = [], [], []
        blanked = machine_paths.blank(repaired.contents, hooks.neutral)
        contents = blanked.contents
        if blanked.changed:
            notes.append(f"A path of this machine was blanked in {', '.join(blanked.changed)}.")
        if blanked.left:
            warnings.append(f"A path of this machine stays in {', '.join(blanked.left)}.")
        if not repaired.has_native_code:
            warnings.append(f"The build of {built.name} made no native code.")
        elif oldest := _oldest_jaxlib(project, hooks.jaxlib, warnings):
            core, weaker = jax_requirements.raised(contents.info["METADATA"].text(), oldest)
            contents = contents.with_info("METADATA", core)
            details.append(f"It needs jaxlib>={oldest}.")
            if weaker:
                notes.append(
                    f"{built.name} allows {', '.join(weaker)}, but its handlers run only on jaxlib "
                    f"{oldest} and later. The wheel's requirement is raised to that."
                )
        if newer := ", ".join(repaired.newer_than_our_glibc):
            notes.append(f"The wheel needs a newer Linux than manylinux_2_17 because of {newer}.")
        if repaired.bundled:
            details.append(f"Bundled: {', '.join(repaired.bundled)}.")
        if repaired.architectures:
            details.append(f"GPU code: {' '.join(repaired.architectures)}.")
        elif project.has_asked_architectures:
            raise JaxwrightError(
                f"You asked for {' '.join(project.architectures)}, but the build of {built.name} "
                "made no GPU code.",
                "If the project has an option that turns CUDA on, pass it in --config_setting.",
            )
        lines = metadata.read(contents.info["METADATA"].text()).get("requires_dist", [])
        if added := [n for n in lines if cuda.EXTRA in n and n not in built.requirements]:
            names = ", ".join(line.partition(";")[0] for line in added)
            details.append(f"Its {cuda.EXTRA} extra brings {names}.")
        version = versions.with_label(built.version, project.label)
        version = versions.with_label(version, project.diagnostics.label(repaired.needed))
        details += diagnostics.how_to_run(context, project.toolchains["cxx"], version)
        path = contents.write(Path(tempfile.mkdtemp(dir=scratch)), version, timestamp)
    for note in notes:
        context.console.note(note)
    for warning in warnings:
        context.console.warn(warning)
    return BuiltWheel(HashedFile.of(path), details=(*details,))


def _oldest_jaxlib(
    project: ProjectBuild, seen: Version | None, warnings: list[str]
) -> Version | None:
    """`seen` is the jaxlib in the build's environment. The project may also have headers itself."""
    api, known = project.source.own_ffi_api, ffi.FIRST_JAXLIB_WITH
    if api and api > max(known):
        warnings.append(
            f"The project has its own FFI headers, of API 0.{api}, which is newer than any that we "
            "know. Give the first jaxlib that has it in --min_jaxlib."
        )
    own = known.get(min(api or 0, max(known)))
    return max(filter(None, [seen, own, project.min_jaxlib]), default=None)
