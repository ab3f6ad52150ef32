"""Tries other versions of a few packages on top of an environment, which is left as it is."""

import datetime
import tempfile
import tomllib
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import urlparse

from packaging.version import Version

from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.scratch.environment import Environment, UnresolvableError, version_in

_WHEELS_ONLY = "--only-binary=:all:"  # Building an sdist would run a stranger's code.


@frozen
class Published:
    version: Version
    server: str
    time: datetime.datetime | None  # Not every index says.


@frozen
class Overlay:
    """Raises JaxwrightError where the index cannot be reached."""

    resolver: Environment
    interpreter: Path
    search_path: Sequence[Path]

    @classmethod
    def on(
        cls, context: Context, python: Path, search_path: Sequence[Path], folder: Path
    ) -> "Overlay":
        return cls(Environment.create(context, python, folder / "resolver"), python, search_path)

    def published(self, wanted: str, as_of: datetime.datetime | None = None) -> Published | None:
        """The newest release that meets one requirement, and that has a wheel for this Python."""
        (self.resolver.folder / "one.txt").write_text(wanted)
        (lock := self.resolver.folder / "pylock.toml").unlink(missing_ok=True)
        options = ["--quiet", "--no-deps", _WHEELS_ONLY, f"--output-file={lock.name}"]
        options += [f"--exclude-newer={as_of.isoformat()}"] if as_of else []
        try:
            self.resolver.pip("compile", "one.txt", *options)
        except UnresolvableError:
            return None
        (package,) = tomllib.loads(lock.read_text())["packages"]
        wheel = package["wheels"][0]
        server = urlparse(wheel.get("url", "")).netloc.rpartition("@")[2]
        return Published(Version(package["version"]), server, wheel.get("upload-time"))

    def changes(
        self,
        wanted: Iterable[str],
        constraints: Iterable[str],
        installed: Mapping[str, tuple[Version, str]],
    ) -> dict[str, Version]:
        """What has to change in `installed`, which gives each package's version and METADATA.

        What is installed is offered as wheels of metadata alone, since no index need have it.
        """
        folder = Path(tempfile.mkdtemp(dir=self.resolver.folder))
        for name, (version, metadata) in installed.items():
            stem = f"{name.replace('-', '_')}-{version}"
            with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
                wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
        (folder / "constraints.txt").write_text("\n".join(constraints))
        options = [_WHEELS_ONLY, f"--constraints={folder.name}/constraints.txt"]
        # In the file, since the option would replace the user's own --find-links.
        lines = [f"--find-links {folder.name}", *wanted]
        kept = {name: version for name, (version, _) in installed.items()}
        pins = [f"{name}=={version}" for name, version in kept.items()]
        exact = self.resolver.resolve(lines, options=options, preferred=pins)
        found = {name: Version(version_in(exact, name)) for name in exact}
        return {name: version for name, version in found.items() if kept.get(name) != version}

    def python_with(self, changes: Mapping[str, Version]) -> Path:
        """A Python that imports these versions, and all else from the environment below."""
        folder = Path(tempfile.mkdtemp(dir=self.resolver.folder.parent)) / "trial"
        trial = Environment.create(self.resolver.context, self.interpreter, folder)
        if pins := [f"{name}=={version}" for name, version in changes.items()]:
            trial.pip("install", "--no-deps", _WHEELS_ONLY, *pins)
        lines = [f"import site; site.addsitedir({str(place)!a})\n" for place in self.search_path]
        (trial.site_packages / "zz-installed.pth").write_text("".join(lines))
        return trial.python
