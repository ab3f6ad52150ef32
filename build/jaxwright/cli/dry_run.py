"""What `--dry_run` prints."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from jaxwright import process
from jaxwright.bazel import locate, rcfile
from jaxwright.bazel.locate import Bazel
from jaxwright.bazel.run import build_command
from jaxwright.fetch import conda, wheels
from jaxwright.fetch.locks import LockedWheel
from jaxwright.job import Job
from jaxwright.output.summary import table
from jaxwright.wheel import cache_alone
from jaxwright.wheel.kinds import Kind


def lines(job: Job, args: argparse.Namespace) -> Iterator[str]:
    plan, workspace, compiler = job.plan, job.workspace, job.compiler
    yield f"Plan, for Python {plan.python}, into {plan.options.output_path}:"
    yield from table([("wheel", "version", "base", "compiled here", "overlay"), *_rows(job)])
    for kernels in plan.users_kernels:
        sources = [s.name for s in kernels.sources if s.platform in plan.kernels.destinations]
        yield f"  Kernels from {kernels.path}: {', '.join(sources)}"
    for base in plan.unread:
        yield f"  This could change once {base.project.name} is downloaded and read."

    if compiler:
        yield from _rc_file(compiler.root, compiler.rc_text())
    if plan.wheels:
        yield from _rc_file(workspace.root, job.configuration.rc_text())

    yield "\nCommands:"
    for base in plan.bases:
        if isinstance(base.source, LockedWheel) and not wheels.is_ready(base.source):
            folder = wheels.path_of(base.source).parent
            yield f"  {process.pasteable(wheels.download_command(base.source, folder))}"
    for lock in plan.kernels.toolchains.values():
        if not conda.is_ready(lock):
            yield f"  {process.pasteable(conda.install_command(lock))}"
    if compiler:
        version = compiler.build.checkout.bazel_version
        arguments = [] if args.configure_only else compiler.arguments()
        yield from _bazel_commands(job, version, compiler.root, compiler.program, arguments)
    if plan.wheels:
        targets = [] if args.configure_only else [wheel.target for wheel in plan.wheels]
        yield from _bazel_commands(
            job, workspace.bazel_version, workspace.root, job.program, targets
        )


def _rows(job: Job) -> Iterator[tuple[str, ...]]:
    plan = job.plan
    kernels = {
        Kind.JAXLIB: "CPU kernels",
        Kind.PJRT: "nothing",
        Kind.KERNELS: f"CUDA kernels ({' '.join(plan.kernels.architectures)})",
    }
    for wheel in plan.wheels:
        version = str(plan.version or f"{wheel.base.version.public}+<fingerprint>")
        what = kernels[wheel.project.kind] if plan.kernels.destinations else "nothing"
        what = what if wheel.base.source else "everything"
        yield wheel.project.name, version, str(wheel.base), what, str(len(wheel.overlay))
    if plan.options.cache_alone:
        yield cache_alone.NAME, "its own", "none", "nothing", "0"
    for name in plan.options.pass_through:
        yield name, str(plan.version or "+selfbuilt"), "source", "everything", "0"


def _rc_file(root: Path, text: str) -> Iterator[str]:
    yield f"\n{root / rcfile.GENERATED} would hold:"
    yield from (f"  {line}" for line in text.splitlines())


def _bazel_commands(
    job: Job,
    version: str,
    root: Path,
    program: Callable[[Bazel], list[str]],
    arguments: Sequence[str],
) -> Iterator[str]:
    # Asking a Bazelisk for its version can start a download, so none is asked.
    candidates = list(locate.candidates(job.bazel_path))
    for candidate in candidates:
        yield f"  {process.pasteable([candidate, '--version'], root)}"
    lock = None if candidates else locate.known_lock(version, job.locks)
    if candidates:
        yield f"  # The next line assumes that {candidates[0]} is Bazel {version}."
    elif lock is None:
        yield f"  # Bazel {version} would be looked up on conda-forge."
    elif not conda.is_ready(lock):
        yield f"  {process.pasteable(conda.install_command(lock))}"
    bazel = Bazel.installed_from(lock) if lock else Bazel(next(iter(candidates), Path("bazel")))
    if arguments:
        yield f"  {process.pasteable(build_command(program(bazel), arguments), root)}"
