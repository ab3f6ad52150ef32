"""Makes the hash-pinned tool environment and starts the driver in it. Standard library only."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

from jaxwright import LAUNCHED_FROM
from jaxwright.errors import JaxwrightError, exit_status_of
from jaxwright.files import cache_folder, short_digest
from jaxwright.redact import redact

_BUILD_FOLDER = Path(__file__).resolve().parents[1]
_REQUIREMENTS = _BUILD_FOLDER / "requirements.txt"
_COMPLETE = "complete"

# The folder goes last on sys.path, or `import build` would find the launcher.
_START_DRIVER = (
    "import sys; sys.path.append(sys.argv.pop(1)); from jaxwright.cli import main; sys.exit(main())"
)


def launch(argv: list[str]) -> int:
    return exit_status_of(lambda: _launch(argv), redact)


def _launch(argv: list[str]) -> int:  # noqa: RET503 (execv does not return)
    os.environ[LAUNCHED_FROM] = sys.prefix if sys.prefix != sys.base_prefix else ""
    interpreter = os.path.realpath(sys.executable)
    digest = short_digest(_REQUIREMENTS.read_bytes(), interpreter, sys.version)
    folder = cache_folder() / "tools" / f"python3.{sys.version_info.minor}-{digest}"
    if not ((folder / _COMPLETE).exists() and _python(folder).exists()):
        from jaxwright.cli.arguments import parse
        from jaxwright.fetch import offline

        # Help and mistyped flags need no downloads.
        args = parse(argv)
        with offline.using(getattr(args, "offline", None)):
            if getattr(args, "dry_run", False):
                return _dry_run(folder, argv)
            _create_once(folder, argv)
    command = _driver_command(folder, argv)
    if sys.platform == "win32":  # There execv returns to the shell at once.
        import subprocess

        return subprocess.call(command)
    os.execv(command[0], command)


def _python(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def _driver_command(folder: Path, argv: list[str], *python_options: str) -> list[str]:
    python = str(_python(folder))
    return [python, "-I", *python_options, "-c", _START_DRIVER, str(_BUILD_FOLDER), *argv]


def _dry_run(folder: Path, argv: list[str]) -> int:
    """A dry run changes nothing, so it borrows a temporary environment."""
    import subprocess
    import tempfile

    with tempfile.TemporaryDirectory(prefix="jaxwright-") as scratch:
        _create(Path(scratch), argv)
        environment = os.environ | {"JAXWRIGHT_PLANNED_PYTHON": str(_python(folder))}
        command = _driver_command(Path(scratch), argv, "-B")
        return subprocess.run(command, env=environment, check=False).returncode


def _create_once(folder: Path, argv: list[str]) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        held = _hold(lock.fileno())
        if (folder / _COMPLETE).exists() and _python(folder).exists():
            return
        shutil.rmtree(folder, ignore_errors=True)
        _create(folder, argv, keep_open=held)
        (folder / _COMPLETE).touch()


def _hold(descriptor: int) -> tuple[int, ...]:
    """Returns what pip should inherit, so that the lock is held even if we alone are killed."""
    if sys.platform == "win32":
        import contextlib
        import msvcrt

        while True:
            with contextlib.suppress(OSError):  # It gives up every ten seconds.
                msvcrt.locking(descriptor, msvcrt.LK_LOCK, 1)
                return ()
    import fcntl

    fcntl.flock(descriptor, fcntl.LOCK_EX)
    return (descriptor,)


def _create(folder: Path, argv: list[str], keep_open: tuple[int, ...] = ()) -> None:
    import shlex
    import subprocess
    import time
    import venv

    from jaxwright.fetch.failures import download_failure

    print("Setting up the build tools ...", flush=True)
    started = time.monotonic()
    venv.create(folder, symlinks=sys.platform != "win32")
    command = [sys.executable, *_pip(), "--python", str(_python(folder)), "install"]
    command += ["--require-hashes", "--only-binary=:all:", "--no-deps", "--no-user"]
    command += ["--no-cache-dir", "--no-input", "--disable-pip-version-check"]
    command += ["--requirement", str(_REQUIREMENTS)]
    if any(argument.startswith("--verbose") for argument in argv):
        print(f"$ {shlex.join(command)}", flush=True)
    result = subprocess.run(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        pass_fds=keep_open,
        check=False,
    )
    if result.returncode:
        raise download_failure("the build tools", result.stdout, folder)
    print(f"Setting up the build tools: done in {time.monotonic() - started:.1f} s", flush=True)


def _pip() -> list[str]:
    """How to start pip. The copy in ensurepip is always new enough to have --python."""
    if spec := importlib.util.find_spec("ensurepip"):
        bundled = Path(spec.origin or "").parent / "_bundled"
        # Debian and Fedora keep it elsewhere.
        for folder in (bundled, Path("/usr/share/python-wheels")):
            if wheel := max(folder.glob("pip-*.whl"), default=None):
                return [str(wheel / "pip")]
    if importlib.util.find_spec("pip"):
        return ["-m", "pip"]
    raise JaxwrightError(
        f"{sys.executable} has neither pip nor ensurepip, so it cannot fetch the build tools.",
        "Install one of them. On Debian and Ubuntu: apt install python3-venv",
    )
