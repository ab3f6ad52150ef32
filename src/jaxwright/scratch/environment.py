"""A throw-away Python environment that uv fills, and the commands that run in it."""

import datetime
import functools
import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from jaxwright.downloads import emulator, uv
from jaxwright.downloads.failures import download_failure, is_about_access
from jaxwright.errors import JaxwrightError
from jaxwright.frozen import frozen
from jaxwright.host.cache import python_in
from jaxwright.host.context import Context
from jaxwright.host.process import Command, ProcessResult
from jaxwright.scratch import bytecode
from jaxwright.scratch.folders import kept_folder


class UnresolvableError(JaxwrightError):
    """No versions meet the requirements. The message is uv's."""


def isolating_variables(scratch: Path) -> dict[str, str]:
    """With these a process keeps out of the user's caches, and leaves a GPU's memory to others."""
    return {
        "XDG_CACHE_HOME": str(scratch / "cache"),
        "CUDA_CACHE_PATH": str(scratch / "cache" / "cuda"),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }


@frozen
class Environment:
    context: Context  # Its variables are those that commands in the environment start from.
    folder: Path

    @classmethod
    def create(cls, context: Context, interpreter: Path, folder: Path) -> "Environment":
        made = cls(context, folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        python = f"--python={interpreter}"
        made._require(uv.run(context, "venv", "--quiet", python, folder, cwd=folder.parent))
        return made

    @property
    def python(self) -> Path:
        return python_in(self.folder)

    @property
    def site_packages(self) -> Path:
        return next(
            self.folder.glob("lib/python*/site-packages"), self.folder / "Lib/site-packages"
        )

    def resolve(
        self,
        requirements: Iterable[str],
        *,
        oldest: bool = False,
        as_of: datetime.datetime | None = None,
        options: Iterable[str] = (),
        preferred: Iterable[str] = (),
    ) -> dict[str, str]:
        """Return an exact requirement for each package, by name.

        `oldest` takes the oldest version of each package that is named. `as_of` leaves out files
        that were uploaded later. `options` are further options of `uv pip compile`.
        The `preferred` pins are kept where they can be.
        """
        # Relative names: uv splits some of its path arguments at spaces.
        (self.folder / "wanted.txt").write_text("".join(f"{line}\n" for line in requirements))
        (resolved := self.folder / "resolved.txt").write_text("\n".join(preferred))
        options = ["--only-binary=jaxlib", *options, "--quiet", "--no-header", "--no-annotate"]
        options += [f"--resolution={'lowest-direct' if oldest else 'highest'}"]
        options += [f"--exclude-newer={as_of.isoformat()}"] if as_of else []
        self.pip("compile", "wanted.txt", f"--output-file={resolved.name}", *options)
        found = resolved.read_text().splitlines()
        return {re.split(r"[ =\[]", line)[0]: line for line in found if line[:1].isalnum()}

    def install(self, exact: Mapping[str, str], *options: str) -> None:
        """Install what `resolve` returned, and nothing more. `options` are of `uv pip install`."""
        (self.folder / "exact.txt").write_text("".join(f"{line}\n" for line in exact.values()))
        self.pip("install", "--no-deps", "--requirement=exact.txt", *options)
        bytecode.restore(self.site_packages, functools.partial(kept_folder, self.context))
        emulator.compile_bytecode(self.context, self.python, self.site_packages)

    def keep_bytecode(self) -> None:
        """Save it for later environments. `scratch.folder` does this for those inside it."""
        bytecode.keep(self.site_packages, functools.partial(kept_folder, self.context))

    def install_files(self, *wheels: Path) -> None:
        """With a cache of its own: the shared one would keep most of a gigabyte for every build."""
        self.pip("install", "--no-deps", f"--cache-dir={self.folder / 'unpacked'}", *wheels)
        emulator.compile_bytecode(self.context, self.python, self.site_packages)

    def check(self) -> None:
        """Raise UnresolvableError if an installed package lacks something that it requires."""
        self._require(uv.run(self.context, "pip", "check", self._target, cwd=self.folder))

    def run(
        self,
        command: Command,
        *,
        cwd: Path,
        env: Mapping[str, str] = {},
        timeout: float | None = None,
        on_line: Callable[[str], bool] | None = None,
    ) -> ProcessResult:
        """Run `command` as if the environment were active. No process that it starts outlives it.

        Raises OSError if the command cannot be started.
        """
        variables = {
            **isolating_variables(self.folder),
            "PATH": os.pathsep.join([str(self.python.parent), *self._search_path]),
            "VIRTUAL_ENV": str(self.folder),
            **env,
        }
        if os.path.basename(command[0]) == command[0]:  # noqa: PTH119 (Windows would search our PATH)
            command = [shutil.which(command[0], path=variables["PATH"]) or command[0], *command[1:]]
        return self.context.run(
            command, cwd=cwd, env=variables, timeout=timeout, on_line=on_line, as_group=True
        )

    @property
    def _search_path(self) -> list[str]:
        return os.get_exec_path(self.context.environ)

    @property
    def _target(self) -> str:
        return f"--python={self.python}"

    def pip(self, verb: str, *arguments: str | Path) -> None:
        self._require(uv.pip(self.context, verb, self._target, *arguments, cwd=self.folder))

    def _require(self, result: ProcessResult) -> None:
        if result.status and is_about_access(result.output):
            raise download_failure(self.context, "the requirements", result.output, self.folder)
        if result.status:
            advice = "Was `fetch` run with the same flags?" if self.context.offline else None
            raise UnresolvableError(result.last_lines(12).removeprefix("error: "), advice)


def version_in(exact: Mapping[str, str], name: str) -> str:
    return exact.get(name, "").partition("==")[2]
