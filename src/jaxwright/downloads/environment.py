"""A throw-away Python environment, filled by uv."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from jaxwright.downloads.failures import download_failure, is_about_access
from jaxwright.downloads.uv import Uv
from jaxwright.errors import JaxwrightError
from jaxwright.host.cache import python_in
from jaxwright.host.process import Result


class UnresolvableError(JaxwrightError):
    """No versions meet the requirements. The message is uv's."""


@dataclass(frozen=True)
class Environment:
    uv: Uv
    folder: Path

    @classmethod
    def create(cls, uv: Uv, interpreter: Path, folder: Path) -> "Environment":
        made = cls(uv, folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        made._require(uv.run("venv", "-q", f"--python={interpreter}", folder, cwd=folder.parent))
        return made

    @property
    def python(self) -> Path:
        return python_in(self.folder)

    @property
    def site_packages(self) -> Path:
        return next(self.folder.glob("lib/python*/site-packages"))

    def resolve(self, requirements: Iterable[str], *, oldest: bool = False) -> dict[str, str]:
        """Return an exact requirement for each package. `oldest` is for those that are named."""
        lines = list(requirements)
        # Relative names: uv splits some of its path arguments at spaces.
        (self.folder / "wanted.txt").write_text("".join(f"{line}\n" for line in lines))
        (resolved := self.folder / "resolved.txt").unlink(missing_ok=True)  # uv would keep to it.
        options = ["--quiet", "--no-header", "--no-annotate", f"--output-file={resolved.name}"]
        options += [f"--resolution={'lowest-direct' if oldest else 'highest'}"]
        self._uv("compile", "wanted.txt", "--only-binary=jaxlib", *options)
        found = resolved.read_text().splitlines() if resolved.exists() else []
        return {re.split(r"[ =\[]", line)[0]: line for line in found if line[:1].isalnum()}

    def install(self, exact: Mapping[str, str]) -> None:
        (self.folder / "exact.txt").write_text("".join(f"{line}\n" for line in exact.values()))
        self._uv("install", "--no-deps", "--requirement=exact.txt")

    def install_file(self, wheel: Path) -> None:
        """With a cache of its own: the shared one would keep a copy of every build."""
        self._uv("install", "--no-deps", f"--cache-dir={self.folder / 'unpacked'}", wheel)

    def _uv(self, verb: str, *arguments: str | Path) -> None:
        self._require(self.uv.resolve(verb, f"--python={self.python}", *arguments, cwd=self.folder))

    def _require(self, result: Result) -> None:
        if result.status and is_about_access(result.output):
            raise download_failure(self.uv.context, "the requirements", result.output, self.folder)
        if result.status:
            advice = "Was `fetch` run with the same flags?" if self.uv.context.offline else None
            raise UnresolvableError(result.last_lines(12).removeprefix("error: "), advice)


def version_in(exact: Mapping[str, str], name: str) -> str:
    return exact.get(name, "").partition("==")[2]
