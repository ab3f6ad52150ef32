"""A PEP 517 and PEP 660 build backend for a folder of kernels.

    [build-system]
    requires = ["jaxwright"]
    build-backend = "jaxwright.backend"

Each config setting is a flag of `jaxwright kernels`.
"""

import contextlib
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jaxwright.backend import driver, sdist
from jaxwright.errors import JaxwrightError, from_os_error
from jaxwright.host.redact import redact
from jaxwright.kernels.folder import package_folder
from jaxwright.kernels.folder_metadata import KernelProject
from jaxwright.kernels.pyproject import Pyproject
from jaxwright.wheel.archive import Member
from jaxwright.wheel.contents import Contents
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.names import module_of

__all__ = ["build_editable", "build_sdist", "build_wheel"]

ConfigSettings = Mapping[str, str | Sequence[str]] | None


def build_wheel(
    wheel_directory: str,
    config_settings: ConfigSettings = None,
    metadata_directory: str | None = None,
) -> str:
    """Build a wheel, and return its file's name."""
    with _without_traceback(), driver.built(config_settings or {}) as wheel:
        shutil.copyfile(wheel, Path(wheel_directory, wheel.name))
    return wheel.name


def build_editable(
    wheel_directory: str,
    config_settings: ConfigSettings = None,
    metadata_directory: str | None = None,
) -> str:
    """Build a wheel that holds the compiled kernels, and a link to the Python package."""
    with _without_traceback(), driver.built(config_settings or {}) as path:
        wheel = WheelInfo.of(path)
        contents = Contents.of(wheel.archive)
        if package := package_folder(Path.cwd(), wheel.name):
            for name in [name for name in contents.payload if name.startswith(f"{package.name}/")]:
                del contents.payload[name]
            link = f"__editable__.{module_of(wheel.name)}.pth"
            contents.payload[link] = Member.from_bytes(link, bytes(package.parent) + b"\n")
        return contents.write(Path(wheel_directory), wheel.version).name


def build_sdist(sdist_directory: str, config_settings: ConfigSettings = None) -> str:
    """Build a source distribution, and return its file's name."""
    with _without_traceback():
        project = KernelProject.of(Pyproject.read(Path.cwd()))
        return sdist.write(project, Path.cwd(), Path(sdist_directory)).name


@contextlib.contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except (JaxwrightError, OSError) as error:
        failure = from_os_error(error) if isinstance(error, OSError) else error
        raise SystemExit(f"error: {redact(str(failure))}") from None
