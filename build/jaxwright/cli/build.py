"""The `build` command."""

import argparse
import contextlib
import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from jaxwright import process
from jaxwright.bazel import rcfile
from jaxwright.bazel.locate import Bazel
from jaxwright.cli import dry_run
from jaxwright.console import Console
from jaxwright.editloop import editable, install
from jaxwright.editloop.environment import Environment
from jaxwright.errors import UsageError
from jaxwright.files import cache_folder
from jaxwright.job import Job
from jaxwright.output import publish, summary
from jaxwright.request.options import Options
from jaxwright.wheel.identity import Identity
from jaxwright.wheel.targets import NATIVE


def run(args: argparse.Namespace, console: Console) -> int:
    options, environment = Options.from_arguments(args, os.environ), None
    if args.install is not None:
        environment = Environment.find(console, args.install, os.environ)
        if options.python not in (None, environment.python):
            raise UsageError(
                f"--python_version={options.python}, but --install names a {environment.python}."
            )
        options = replace(options, python=environment.python)

    folder = options.output_path
    with contextlib.ExitStack() as until_used:
        with Job.planned(console, args, cache_folder(), options) as job:
            job.check_output_folder()
            for wheel in job.plan.wheels if args.editable else ():
                editable.read_state(editable.folder_of(folder, wheel.project.name))
            if args.dry_run or args.configure_only:
                _say(console, dry_run.lines(job, args) if args.dry_run else _configure_only(job))
                return 0

            with job.built() as built:
                until_used.enter_context(publish.reserved(console, folder))
                if args.editable:
                    _unpack(console, built, folder, environment)
                    return 0
                with console.step("Copying the wheels"):
                    published = publish.publish(console, built, folder)

        console.say(f"Log: {console.log_path}\n")
        _say(console, summary.contents(published))
        if not environment:
            _say(console, ["", *summary.how_to_install(published, job.plan.accepted_by_jax)])
        if args.smoke and (status := _smoke(console, job, published, args.python_bin_path)):
            return status  # Before --install, so that a broken build stays out of the environment.
        if environment:
            console.say()
            install.install_wheels(console, environment, _to_install(published, environment))
        return 0


def _say(console: Console, lines: Iterable[str]) -> None:
    for line in lines:
        console.say(line)


def _to_install(published: publish.Published, environment: Environment) -> list[Path]:
    """An earlier wheel in the folder may be anything, such as a plugin that replaces the CPU."""
    kept = [e for e in published.kept if environment.installed(e.file.partition("-")[0])]
    return replace(published, kept=kept).paths


def _unpack(
    console: Console, built: Sequence[publish.Built], folder: Path, environment: Environment | None
) -> None:
    wheels = [Identity.of(wheel.output.path) for wheel in built]
    for wheel in wheels:
        editable.unpack(console, wheel, folder)
    if environment:
        editable.link(console, environment, folder, wheels)
    else:
        console.say(f"Install once:\n  {editable.install_command(folder, wheels)}")


def _configure_only(job: Job) -> Iterator[str]:
    if compiler := job.compiler:
        bazel = job.ready_to_compile(compiler)
        yield from _by_hand(bazel, compiler.program(bazel), compiler.arguments(), compiler.root)
        yield "That makes the bases. Without --configure_only they get our layer too."
        return
    if not job.plan.wheels:
        yield "There is nothing to configure: that wheel is made without Bazel."
        return
    with job.workspace.reserved(job.console):
        bazel = job.bazel_for_workspace()
        job.fetch(bazel)
        job.configure()
    targets = [wheel.target for wheel in job.plan.wheels]
    yield from _by_hand(bazel, job.program(bazel), targets, job.workspace.root)


def _by_hand(
    bazel: Bazel, program: Sequence[str], arguments: Sequence[str], root: Path
) -> Iterator[str]:
    yield f"Wrote {root / rcfile.GENERATED}. To build with Bazel yourself:"
    if bazel.lock:
        yield f'  export PATH={shlex.quote(str(bazel.executable.parent))}:"$PATH"'
        program = ["bazel", *program[1:]]
    yield "  " + process.pasteable([*program, "build", *arguments], root)


def _smoke(console: Console, job: Job, published: publish.Published, python: str | None) -> int:
    from jaxwright.smoke.suite import SmokeRequest, smoke

    console.say()
    if (target := job.plan.options.target) != NATIVE:
        console.note(f"--smoke has no effect: wheels for {target.title} cannot be run here.")
        return 0
    python = python if job.tools.python == job.plan.python else None
    return smoke(console, SmokeRequest(tuple(published.paths), python)).exit_status
