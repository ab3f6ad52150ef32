"""Delivers a plan's wheels: to the output folder, then through the checks, then to an install."""

# What only some builds do is imported there: a build that has nothing to do is mostly imports.
import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxwright.checks.report import ChecksFailedError, Report
from jaxwright.downloads import wheels as downloaded
from jaxwright.host.context import Context
from jaxwright.host.pythons import Interpreter
from jaxwright.jax_wheels.bases import UsersFile
from jaxwright.jax_wheels.plan import Plan
from jaxwright.pipeline import manifest, publish, summary
from jaxwright.pipeline.built import Built
from jaxwright.pipeline.publish import Published
from jaxwright.request.request import KernelsRequest, Pep517Request
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.machines import NATIVE

#: Builds the wheels when it is entered, and keeps their files until it is left.
Execution = contextlib.AbstractContextManager[Built]


@dataclass(frozen=True)
class Delivered:
    #: Each wheel's entry in the manifest, and its path. With --editable, that is its folder.
    wheels: Sequence[tuple[manifest.Entry, Path]]
    report: Report | None = None


def check_destination(plan: Plan) -> None:
    """Find out before the build whether its result will have anywhere to go."""
    folder, origins = plan.request.output_path, [b.origin for s in plan.sets for b in s.bases]
    files = [origin.wheel for origin in origins if isinstance(origin, UsersFile)]
    packages = [path for kernels in plan.facts.users_kernels for path in kernels.package_folders]
    publish.check_folder(folder, files, [*plan.request.overlays, *packages])
    if plan.request.index:
        from jaxwright.release import indexing

        indexing.check_destination(plan, plan.request.index)
    if plan.request.editable:
        from jaxwright.pipeline import editable

        for key in plan.recipes:
            editable.check_folder(editable.folder_of(folder, key.name), plan.sets[0].python)


def deliver(context: Context, plan: Plan, execution: Execution) -> Delivered:
    request, environment, say = plan.request, plan.facts.install_into, context.console.say
    with contextlib.ExitStack() as until_installed:
        with execution as built:
            until_installed.enter_context(publish.locked(context, request.output_path))
            if request.editable:
                return _unpack(context, plan, built)
            with context.console.step("Copying the wheels"):
                published = publish.publish(context, [*built.wheels.values()], request.output_path)
        say(f"Log: {context.console.log_path}", "", *summary.contents(plan, built, published))
        if not environment:
            say(
                "",
                *summary.how_to_install(
                    published, plan.sets[0].accepted_by_jax, _nightly_jax(context, plan)
                ),
            )
        # Before the install, so that a broken build stays out of the environment.
        is_run = request.smoke and request.machine == NATIVE
        if isinstance(request.own_wheel, KernelsRequest | Pep517Request):
            from jaxwright.kernels import testing as kernel_checks

            paths = {key: published.folder / w.output.path.name for key, w in built.wheels.items()}
            report = kernel_checks.check(context, plan, paths)
        else:
            report = _smoke(context, plan, published) if is_run else None
        if environment:
            say()
            wheels = dict.fromkeys(to_install(published, environment))
            _install(context, plan, environment, wheels)
    return Delivered([(entry, published.folder / entry.file) for entry in published.built], report)


def to_install(published: Published, environment: Interpreter) -> list[Path]:
    """An earlier wheel may be anything, such as a plugin that replaces the CPU. It only updates."""
    from jaxwright.pipeline import site_packages

    kept = [entry for entry in published.kept if site_packages.has(environment, entry.name)]
    return [published.folder / entry.file for entry in (*published.built, *kept)]


def _unpack(context: Context, plan: Plan, built: Built) -> Delivered:
    from jaxwright.pipeline import editable

    output, environment = plan.request.output_path, plan.facts.install_into
    folders, delivered = {}, []
    for wheel in built.wheels.values():
        path = wheel.output.path
        folders[path] = editable.unpack(context, WheelInfo.of(path), output)
        delivered.append((manifest.Entry.of(path.name, wheel, path), folders[path]))
    if environment:
        _install(context, plan, environment, folders)
    else:
        jax = None if plan.facts.checkout else _nightly_jax(context, plan)
        context.console.say("Install once:", f"  {editable.install_command(folders.values(), jax)}")
    return Delivered(delivered)


def _install(
    context: Context, plan: Plan, environment: Interpreter, files: Mapping[Path, Path | None]
) -> None:
    from jaxwright.pipeline import install

    installed = install.install_wheels(context, environment, files)
    jax = next((w for w in installed if w.name == "jax" and w.provenance), None)
    if jax:
        install.check_own_jax(context, environment, installed, files[jax.archive.path])
    elif not any(wheel.project for wheel in installed):
        return
    elif checkout := plan.facts.checkout:
        install.check_checkouts_jax(context, environment, installed, checkout)
    else:
        install.check_jax(context, environment, installed, _nightly_jax(context, plan))


def _nightly_jax(context: Context, plan: Plan) -> Path | None:
    nightly = None if plan.facts.why_jax else plan.sets[0].nightly
    return downloaded.path_of(context, nightly.jax) if nightly and nightly.jax else None


def _smoke(context: Context, plan: Plan, published: Published) -> Report:
    from jaxwright.checks.smoke.suite import SmokeRequest, run_smoke

    context.console.say()
    is_same = plan.facts.tools.python == plan.sets[0].python
    python = plan.request.python_bin_path if is_same else None
    report = run_smoke(context, SmokeRequest(tuple(published.paths), python))
    if report.exit_status:
        raise ChecksFailedError(report)
    return report
