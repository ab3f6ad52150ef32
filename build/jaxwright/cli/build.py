"""The `build` command."""

import argparse
import contextlib
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxwright import process
from jaxwright.bazel import rcfile
from jaxwright.bazel.locate import Bazel
from jaxwright.cli import dry_run
from jaxwright.console import Console
from jaxwright.files import cache_folder
from jaxwright.job import Job
from jaxwright.output import publish, summary
from jaxwright.plugins import library


def run(args: argparse.Namespace, console: Console) -> int:
    with contextlib.ExitStack() as until_checked:
        with Job.planned(console, args, cache_folder()) as job:
            plan, folder = job.plan, job.plan.options.output_path
            files = [base.source for base in plan.bases if isinstance(base.source, Path)]
            packages = [path for found in plan.users_kernels for path in found.package_folders]
            publish.check_folder(folder, files, [*plan.options.overlays, *packages])
            if args.dry_run or args.configure_only:
                lines = dry_run.lines(job, args) if args.dry_run else _configure_only(job)
                for line in lines:
                    console.say(line)
                return 0

            with _built(job) as built:
                until_checked.enter_context(publish.reserved(console, folder))
                with console.step("Copying the wheels"):
                    published = publish.publish(console, built, folder)

        console.say(f"Log: {console.log_path}\n")
        for line in summary.lines(published, plan.accepted_by_jax):
            console.say(line)
        python = args.python_bin_path if job.tools.python == plan.python else None
        return _smoke(console, published, python) if args.smoke else 0


@contextlib.contextmanager
def _built(job: Job) -> Iterator[list[publish.Built]]:
    """The wheels, which stay where Bazel put them for as long as this lasts."""
    compiler, workspace = job.compiler, job.workspace
    library.check_overlaid(job.console, (f for wheel in job.plan.wheels for f in wheel.overlay))
    theirs = job.ready_to_compile(compiler) if compiler else None
    ours = None
    if job.plan.wheels:
        # Before the compile, so that a failed download does not come after hours.
        with workspace.reserved(job.console):
            ours = job.bazel_for_workspace()
        job.fetch(ours)
    finished = job.compile(compiler, theirs) if compiler and theirs else []
    with workspace.reserved(job.console), tempfile.TemporaryDirectory() as scratch:
        if job.plan.options.cache_alone:
            finished.append(job.cache_alone(Path(scratch)))
        yield [*(job.package(ours) if ours else ()), *finished]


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


def _smoke(console: Console, published: publish.Published, python: str | None) -> int:
    from jaxwright.smoke.suite import SmokeRequest, smoke

    console.say()
    paths = [published.folder / entry.file for entry in (*published.built, *published.kept)]
    return smoke(console, SmokeRequest(tuple(paths), python)).exit_status
