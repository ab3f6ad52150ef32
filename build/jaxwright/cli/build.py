"""The `build` command."""

import argparse
import contextlib
import functools
import os
import platform
import shlex
from collections.abc import Iterator
from pathlib import Path

from jaxwright import process
from jaxwright.bazel import configure, locate
from jaxwright.bazel import run as bazel_run
from jaxwright.bazel.locate import Bazel
from jaxwright.console import Console
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.fetch import conda, wheels
from jaxwright.fetch.locks import CondaLock, LockedWheel, Locks
from jaxwright.output import publish, summary
from jaxwright.planning.options import Options
from jaxwright.planning.plan import Plan, make_plan
from jaxwright.tools import ToolPython
from jaxwright.wheel.kinds import Kind
from jaxwright.wheel.tags import ARCHITECTURE
from jaxwright.workspace import Workspace


def run(args: argparse.Namespace, console: Console) -> int:
    if (platform.system(), platform.machine()) != ("Linux", ARCHITECTURE):
        raise UsageError(f"Builds run on Linux x86-64, not {platform.platform(terse=True)}.")
    options = Options.from_arguments(args)
    workspace = Workspace.find()
    bazel_run.check_paths(workspace.root)
    tools = ToolPython.find(console, args.python_bin_path)
    plan = make_plan(options, tools.python, workspace, os.environ)
    files = [base.source for base in plan.bases if isinstance(base.source, Path)]
    publish.check_folder(options.output_path, files, options.overlays)
    for note in plan.notes:
        console.note(note)

    if args.dry_run:
        for line in _dry_run(plan, tools, workspace, args):
            console.say(line)
        return 0

    with contextlib.ExitStack() as until_checked:
        with workspace.reserved(console):
            locks = Locks(workspace.lock_folder)
            version = workspace.bazel_version
            bazel = locate.choose(console, version, workspace.root, args.bazel_path, locks)
            _fetch(console, plan, bazel)
            configure.configure(plan, tools, workspace)
            if args.configure_only:
                for line in _how_to_run_bazel(plan, bazel, workspace):
                    console.say(line)
                return 0
            built = _build(console, plan, bazel, workspace)
            until_checked.enter_context(publish.reserved(console, options.output_path))
            with console.step("Copying the wheels"):
                published = publish.publish(console, built, options.output_path)

        console.say(f"Log: {console.log_path}\n")
        for line in summary.lines(published, plan.accepted_by_jax):
            console.say(line)
        python = args.python_bin_path if tools.python == plan.python else None
        return _smoke(console, published, python) if args.smoke else 0


def _smoke(console: Console, published: publish.Published, python: str | None) -> int:
    from jaxwright.smoke.suite import SmokeRequest, smoke

    console.say()
    paths = [published.folder / entry.file for entry in (*published.built, *published.kept)]
    return smoke(console, SmokeRequest(tuple(paths), python)).exit_status


def _missing_toolchains(plan: Plan, bazel: Bazel) -> list[CondaLock]:
    return [
        lock
        for lock in (bazel.lock, *plan.toolchains.values())
        if lock and not conda.is_ready(lock)
    ]


def _fetch(console: Console, plan: Plan, bazel: Bazel) -> None:
    sources = [base.source for base in plan.bases if not wheels.is_ready(base.source)]
    jobs = [functools.partial(wheels.prepare, console, source) for source in sources]
    jobs += [
        functools.partial(conda.install, console, lock) for lock in _missing_toolchains(plan, bazel)
    ]
    process.in_parallel(jobs)
    bazel.make_runnable()


def _build(console: Console, plan: Plan, bazel: Bazel, workspace: Workspace) -> list[publish.Built]:
    targets = [wheel.target for wheel in plan.wheels]
    outputs = bazel_run.build(console, _with_startup(plan, bazel), workspace.root, targets)
    built = []
    for wheel in plan.wheels:
        if len(files := outputs.get(wheel.target, [])) != 1:
            raise JaxwrightError(f"{wheel.target} made {len(files)} files instead of one wheel.")
        built.append(publish.Built(files[0], wheel.base.origin))
    return built


def _with_startup(plan: Plan, bazel: Bazel) -> list[str]:
    return [*bazel.command(), *plan.options.bazel_startup_options]


def _how_to_run_bazel(plan: Plan, bazel: Bazel, workspace: Workspace) -> Iterator[str]:
    yield f"Wrote {workspace.root / configure.RC_NAME}. To build with Bazel yourself:"
    if bazel.lock:
        yield f'  export PATH={shlex.quote(str(bazel.executable.parent))}:"$PATH"'
    program = ["bazel"] if bazel.lock else bazel.command()
    command = [*program, *plan.options.bazel_startup_options, "build"]
    yield "  " + process.pasteable([*command, *(w.target for w in plan.wheels)], workspace.root)


def _dry_run(
    plan: Plan, tools: ToolPython, workspace: Workspace, args: argparse.Namespace
) -> Iterator[str]:
    yield f"Plan, for Python {plan.python}, into {plan.options.output_path}:"
    compiled = {
        Kind.JAXLIB: "CPU kernel",
        Kind.PJRT: "nothing",
        Kind.KERNELS: f"CUDA kernel ({' '.join(plan.architectures)})",
    }
    rows = [("wheel", "version", "base (reused)", "compiled here", "overlay files")]
    for wheel in plan.wheels:
        version = str(plan.version or f"{wheel.base.version.public}+<fingerprint>")
        what = compiled[wheel.project.kind]
        rows.append((wheel.project.name, version, str(wheel.base), what, str(len(wheel.overlay))))
    yield from summary.table(rows)

    yield f"\n{workspace.root / configure.RC_NAME} would hold:"
    yield from (f"  {line}" for line in configure.rc_text(plan, tools, workspace).splitlines())

    yield "\nCommands:"
    # Asking a Bazelisk for its version can start a download, so none is asked.
    candidates = list(locate.candidates(args.bazel_path))
    for candidate in candidates:
        yield f"  {process.pasteable([candidate, '--version'], workspace.root)}"
    if candidates:
        yield f"  # The rest assumes that {candidates[0]} is Bazel {workspace.bazel_version}."
        bazel = Bazel(candidates[0])
    else:
        bazel = Bazel.pinned(workspace.bazel_version, Locks(workspace.lock_folder))
    for base in plan.bases:
        if isinstance(base.source, LockedWheel) and not wheels.is_ready(base.source):
            folder = wheels.path_of(base.source).parent
            yield f"  {process.pasteable(wheels.download_command(base.source, folder))}"
    for lock in _missing_toolchains(plan, bazel):
        yield f"  {process.pasteable(conda.install_command(lock))}"
    if not args.configure_only:
        command = bazel_run.build_command(
            _with_startup(plan, bazel), [w.target for w in plan.wheels]
        )
        yield f"  {process.pasteable(command, workspace.root)}"
