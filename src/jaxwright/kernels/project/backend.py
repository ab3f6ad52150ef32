"""Runs a project's PEP 517 hooks, in a copy of it and an environment of its own."""

import contextlib
import functools
import re
import subprocess
import tempfile
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import build
from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from jaxwright.downloads import conda, conda_pins
from jaxwright.errors import DiskFullError, JaxwrightError, UsageError, reports_full_disk
from jaxwright.host.cache import mark_used
from jaxwright.host.console import ReportProgress
from jaxwright.host.context import Context
from jaxwright.kernels.project import failures, toolchain
from jaxwright.kernels.project.plan import ProjectBuild
from jaxwright.scratch import Environment, UnresolvableError, version_in
from jaxwright.wheel import ffi, jax_requirements, metadata


@contextlib.contextmanager
def opened(context: Context, project: ProjectBuild) -> Iterator["Backend"]:
    installs = [functools.partial(conda.install, context, lock) for lock in project.locks]
    context.children.in_parallel(installs)
    for lock in project.locks:
        mark_used(conda.prefix_of(context, lock))
    # Builds paste paths into shell commands, so theirs must need no quoting.
    plain = context.scratch() if _is_plain(context.cache) else _system_scratch()
    with plain as work:
        yield (backend := Backend(context, project, work))
        backend.environment.keep_bytecode()


@contextlib.contextmanager
def _system_scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="jaxwright-") as folder:
        yield Path(folder).resolve()


def _is_plain(path: Path) -> bool:
    return bool(re.fullmatch(r"[\w./+-]+", str(path), re.ASCII))


class Backend:
    def __init__(self, context: Context, project: ProjectBuild, work: Path) -> None:
        self.context, self.project, self.work = context, project, work
        self.installed: dict[str, str] = {}
        self._resolved: dict[tuple[tuple[str, ...], bool], dict[str, str]] = {}
        self._lines: list[str] = []
        self._report: ReportProgress = lambda *_: None
        python = conda_pins.program_of(context, project.interpreter)
        self.environment = Environment.create(context, python, work / "env")
        self.folder = project.source.tree.copy_to(work / "source")
        home = self.environment.python.resolve().parents[1]
        #: Folders of this machine that the build sees, and a name for each. The last match wins.
        self.neutral = {context.cache / "toolchains": "toolchains", work: "build", self.folder: "."}
        if len(home.parts) > 3:  # One such as /usr/local is every machine's.
            self.neutral = {home: "python", **self.neutral}
        (work / "tmp").mkdir()
        self._variables = toolchain.lay_out(context, project, work, self.neutral)
        self._variables |= {"TMPDIR": str(work / "tmp"), "VIRTUAL_ENV": str(work / "env")}
        self._variables["PYTHONWARNINGS"] = "ignore"  # The hooks would raise them in our process.
        if not _is_plain(home):
            # setuptools would take that Python's own options, which hold its path unquoted.
            for name in {"CFLAGS", "CXXFLAGS"} - context.environ.keys():
                self._variables[name] = "-O2 -DNDEBUG"
        with self._explaining():
            self._builder = build.ProjectBuilder(
                self.folder, str(self.environment.python), self._run
            )

    @property
    def jaxlib(self) -> Version | None:
        """The release whose FFI headers the build can see."""
        version = version_in(self.installed, "jaxlib")
        return Version(version) if version else None

    def install_requirements(self) -> None:
        builder, settings = self._builder, self.project.config_settings
        needed, runs_with = (
            builder.build_system_requires,
            self.project.source.pyproject.dependencies,
        )
        with self.context.console.step("Installing the build's requirements"), self._explaining():
            self._install(needed, runs_with)
            more = builder.get_requires_for_build("wheel", settings) - needed
            if more:
                self._install(needed | more, runs_with)
            if runs_with is None and self.jaxlib:
                info = builder.prepare("wheel", self.work / "metadata", settings)
                core = metadata.read(Path(info, "METADATA").read_text("utf-8")) if info else {}
                self._install(needed | more, [*map(Requirement, core.get("requires_dist", ()))])

    def build(self, title: str) -> Path:
        with self.context.console.step(title) as self._report, self._explaining():
            settings = self.project.config_settings
            return Path(self._builder.build("wheel", self.work / "built", settings))

    def _install(self, needed: set[str], runs_with: Sequence[Requirement] | None) -> None:
        """`runs_with` is None until the backend has said what the wheel requires."""
        lines, project = sorted(needed), self.project
        exact = self._resolve(*lines)
        if "jaxlib" in exact or project.min_jaxlib:
            exact = self._resolve(*lines, *self._oldest_jax(lines, runs_with or ()))
        elif not project.source.own_ffi_api and (
            runs_with is None or jax_requirements.among(runs_with)
        ):
            # Many builds take the headers from a jaxlib that they do not declare. If there is none
            # that fits, a build that does need it says so.
            with contextlib.suppress(UnresolvableError, UsageError):
                exact = self._resolve(*lines, *self._oldest_jax(lines, runs_with or ()))
        if exact != self.installed:
            # uv would reuse its earlier build of a local folder, whatever has changed in it.
            local = [f"--refresh-package={n}" for n, line in exact.items() if "file:" in line]
            self.environment.install(exact, "--exact", *local)
        self.installed = exact

    def _resolve(self, *lines: str, oldest: bool = False) -> dict[str, str]:
        if (key := (lines, oldest)) not in self._resolved:
            self._resolved[key] = self.environment.resolve(lines, oldest=oldest)
        return self._resolved[key]

    def _oldest_jax(self, needed: Sequence[str], runs_with: Sequence[Requirement]) -> list[str]:
        def of_jax(requirements: Sequence[Requirement]) -> list[Requirement]:
            here = {"python_version": f"3.{self.project.python.minor}", "extra": ""}
            found = jax_requirements.among(requirements)
            return [one for one in found if not one.marker or one.marker.evaluate(here)]

        own, asked = of_jax([*map(Requirement, needed)]), self.project.min_jaxlib
        if asked:
            wanted = [f"jaxlib=={asked}", f"jax>={asked}"]
        elif pin := jax_requirements.pin_in(own):
            # A jax sets its own floor for jaxlib, but nothing would stop the oldest jax of all.
            wanted = ["jaxlib", f"jax>={jax_requirements.lower_bound([pin])}"]
        else:
            own += of_jax(runs_with)
            wanted = [f"{name}>={ffi.OLDEST_JAXLIB}" for name in jax_requirements.NAMES]
        limits = list(dict.fromkeys(f"{one.name}{one.specifier}" for one in own))
        try:
            exact = self._resolve(*wanted, *limits, oldest=True)
        except UnresolvableError as error:
            what = f"--min_jaxlib={asked}" if asked else " and ".join(wanted)
            raise UsageError(
                f"No JAX for Python {self.project.python} meets both {what} and the project's "
                f"{', '.join(limits) or 'build'}:\n{error.message}",
                error.hint or "Choose another --min_jaxlib or --python_version.",
            ) from None
        return [exact[name] for name in jax_requirements.NAMES]

    def _run(
        self,
        cmd: Sequence[str],
        cwd: str | None = None,
        extra_environ: Mapping[str, str] | None = None,
    ) -> None:
        def on_line(line: str) -> bool:
            self._lines.append(line)
            if match := re.match(r"\[(\d+)/(\d+)\]", line):  # Ninja's progress.
                self._report(int(match[1]), int(match[2]))
            return False

        self._lines.clear()
        inherited = self.context.environ.items()
        kept = {name: v for name, v in inherited if not toolchain.OVERRIDDEN.fullmatch(name)}
        variables = {**self._variables, **(extra_environ or {})}
        result = replace(self.context, environ=kept).run(
            cmd, cwd=Path(cwd or self.folder), env=variables, on_line=on_line, as_group=True
        )
        if result.status:
            self._lines.append(f"The backend {result.ending}.")
            raise subprocess.CalledProcessError(result.status, cmd)

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        name = self.project.source.pyproject.name
        try:
            yield
        except UnresolvableError as error:
            message = f"The build requirements of {name} cannot be installed:\n{error.message}"
            raise JaxwrightError(message, error.hint) from None
        except (build.BuildException, InvalidRequirement) as error:
            raise UsageError(self._as_the_user_has_it(f"{name} cannot be built: {error}")) from None
        except build.BuildBackendException as error:
            if reports_full_disk("\n".join(self._lines)):
                raise DiskFullError(self.work) from None
            first = self._as_the_user_has_it(failures.first_error(self._lines) or str(error))
            message = (
                f"The build of {name} failed. Its first error:\n{textwrap.indent(first, '  ')}"
            )
            raise JaxwrightError(message, failures.hint_for(first)) from None

    def _as_the_user_has_it(self, text: str) -> str:
        return text.replace(f"{self.folder}/", "").replace(str(self.folder), "the project")
