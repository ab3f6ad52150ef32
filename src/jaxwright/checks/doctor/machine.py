"""Causes that lie in the machine: its CPU, its resource limits and its system libraries."""

import errno
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from jaxwright.checks.inspection.findings import (
    Command,
    DropEntry,
    Finding,
    SetVariable,
    entries_of,
)
from jaxwright.checks.inspection.installation import Installation
from jaxwright.host.files import readable_size

_CPU = re.compile(
    r"built using (\w+) instructions, which your CPU|SIGILL|Illegal instruction"
    r"|baseline optimizations:\s+\((.*?)\) but your machine"
)
_NO_THREAD = r"pthread_create|Thread .* creation|start new thread|Resource temporarily unavailable"
_NO_MEMORY = (
    r"MemoryError|bad_alloc|failed to map segment|cannot map zero-fill|[Cc]annot allocate memory"
    rf"|[Oo]ut of memory|[Aa]llocation (still )?failed|SIGSEGV|SIGABRT|{_NO_THREAD}"
)
#: For each limit: ulimit's letter, what it limits, and how a process that reaches it ends.
_LIMITS = {
    "AS": ("v", "address space", _NO_MEMORY),
    "DATA": ("d", "data segment", _NO_MEMORY),
    "NPROC": ("u", "number of threads", _NO_THREAD),
    "NOFILE": ("n", "number of open files", "Too many open files"),
    "FSIZE": ("f", "size of files", "SIGXFSZ|File too large"),
    "CPU": ("t", "CPU time", "SIGXCPU|SIGKILL"),
}
_NOT_FOUND = re.compile(r"([^\s:'\"]+\.so[.\d]*): cannot open shared object file: No such file")
_TOO_OLD = re.compile(r"(/[^:\n]+): version [`']([\w.]+)' not found")


def causes(installation: Installation, environ: Mapping[str, str], said: str) -> Iterator[Finding]:
    """`said` is all that a failed process printed."""
    if match := _CPU.search(said):
        lack = match[1] or match[2] or "an instruction that the wheels use, such as AVX"
        yield Finding(
            f"This CPU lacks {lack}. In a virtual machine or an emulator, pass the host's CPU "
            "features through. Otherwise, use another machine or compile jaxlib for this CPU."
        )
    yield from _limits(installation, said)
    if full := temporary_folder(environ):
        yield full
    for name in dict.fromkeys(_NOT_FOUND.findall(said)):
        if not _is_of_a_package(installation, name):
            yield Finding(
                f"{name} is a system library, which no installed Python package holds. Install "
                "what provides it, or add its folder to LD_LIBRARY_PATH."
            )
    for library, version in dict(_TOO_OLD.findall(said)).items():
        steps = entries_leading_to(Path(library), environ)
        why = f"It comes from {steps[0].variable}" if steps else "Install a newer version of it"
        yield Finding(f"{library} is too old to have {version}. {why}.", *steps)


def temporary_folder(environ: Mapping[str, str]) -> Finding | None:
    """XLA passes code to ptxas through files there, and does not say when a write fails."""
    variable = next((name for name in ("TMPDIR", "TMP") if environ.get(name)), None)
    folder = environ[variable] if variable else "/tmp"
    if not (why := _why_unwritable(folder)):
        return None
    others = ("/tmp", "/var/tmp", environ.get("HOME", "/tmp"))
    steps = [SetVariable("TMPDIR", other) for other in others if not _why_unwritable(other)]
    return Finding(f"The temporary folder {folder} ({variable or 'TMPDIR'}) {why}.", *steps[:1])


def _why_unwritable(folder: str) -> str:
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(1 << 20))
    except (FileNotFoundError, NotADirectoryError):
        return ""  # XLA passes over it.
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        return "is full" if is_full else f"cannot be written: {error.strerror}"
    return ""


def _limits(installation: Installation, said: str) -> Iterator[Finding]:
    """Only the first that fits: threads are nearly always limited, and seldom the cause."""
    for name, (letter, what, symptom) in _LIMITS.items():
        if name in installation.limits and re.search(symptom, said):
            soft, hard = installation.limits[name]
            value = readable_size(soft) if name in ("AS", "DATA", "FSIZE") else soft
            detail = f"The {what} is limited to {value} (ulimit -{letter})"
            detail += ", and a container may allow fewer" * (name == "NPROC")
            if soft == hard:
                yield Finding(
                    f"{detail}. Raise the limit where it is set, such as in a job script."
                )
            else:
                yield Finding(
                    f"{detail}.", Command(f'ulimit -S -{letter} "$(ulimit -H -{letter})"')
                )
            return
    if re.search(_NO_THREAD, said):
        yield Finding(
            "A thread could not be started. In a container, raise its limit on processes."
        )
    if "SIGKILL" in said:
        yield Finding("The system kills a process when its job runs out of memory. Ask for more.")


def _is_of_a_package(installation: Installation, library: str) -> bool:
    packages = (*installation.of_jax, *installation.dependencies, *installation.of_nvidia)
    ending = f"/{Path(library).name}"
    return any(file.name.endswith(ending) for package in packages for file in package.files)


def entries_leading_to(library: Path, environ: Mapping[str, str]) -> list[DropEntry]:
    """The entries of the loader's variables that lead to a library."""
    preloaded = [e for e in entries_of(environ, "LD_PRELOAD") if Path(e).name == library.name]
    folders, folder = entries_of(environ, "LD_LIBRARY_PATH"), library.parent.resolve()
    return [
        *(DropEntry("LD_PRELOAD", entry) for entry in preloaded),
        *(DropEntry("LD_LIBRARY_PATH", e) for e in folders if Path(e).resolve() == folder),
    ]
