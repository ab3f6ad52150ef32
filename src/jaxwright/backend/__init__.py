"""A PEP 517 and PEP 660 build backend for a folder of kernels.

    [build-system]
    requires = ["jaxwright @ URL"]
    build-backend = "jaxwright.backend"

Each config setting is a flag of `jaxwright kernels`.
"""

import contextlib
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jaxwright.backend import driver, editable, sdist
from jaxwright.errors import JaxwrightError, from_os_error
from jaxwright.host.redact import redact
from jaxwright.kernels.folder import KernelFolder
from jaxwright.kernels.folder_metadata import KernelProject
from jaxwright.kernels.pyproject import Pyproject
from jaxwright.request.fields import listed
from jaxwright.wheel.info import WheelInfo

__all__ = ["build_editable", "build_sdist", "build_wheel"]

ConfigSettings = Mapping[str, str | Sequence[str]] | None


def build_wheel(
    wheel_directory: str,
    config_settings: ConfigSettings = None,
    metadata_directory: str | None = None,
) -> str:
    """Build a wheel, and return its file's name."""
    with _without_traceback(), driver.built(_flags(config_settings)) as wheel:
        shutil.copyfile(wheel, Path(wheel_directory, wheel.name))
    return wheel.name


def build_editable(
    wheel_directory: str,
    config_settings: ConfigSettings = None,
    metadata_directory: str | None = None,
) -> str:
    """Build a wheel that holds the compiled kernels, and a link to the Python package."""
    with _without_traceback():
        folder, flags = _read()[1], _flags(config_settings)
        sources = editable.digests(folder)
        with driver.built(flags) as path:
            return editable.write(
                WheelInfo.of(path), folder, sources, flags, Path(wheel_directory)
            ).name


def build_sdist(sdist_directory: str, config_settings: ConfigSettings = None) -> str:
    """Build a source distribution, and return its file's name."""
    with _without_traceback():
        return sdist.write(*_read(), Path(sdist_directory)).name


def _read() -> tuple[KernelProject, KernelFolder]:
    project = KernelProject.of(Pyproject.read(Path.cwd()))
    return project, KernelFolder.read(Path.cwd(), distribution=project.name)


def _flags(settings: ConfigSettings) -> list[str]:
    """Return each as KEY=VALUE, or as KEY alone."""
    return [
        f"{key.removeprefix('--')}={value}".removesuffix("=")
        for key, values in (settings or {}).items()
        for value in listed(values)
    ]


@contextlib.contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except (JaxwrightError, OSError) as error:
        failure = from_os_error(error) if isinstance(error, OSError) else error
        raise SystemExit(f"error: {redact(str(failure))}") from None
