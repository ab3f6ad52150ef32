"""An aarch64 Python that runs on x86-64, under QEMU. It needs no root, container or binfmt.

It is a script that stands where a Python would, so uv makes environments from it as from any other.
"""

import shlex
from pathlib import Path

from jaxwright.downloads import conda, conda_pins
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.downloads.locks import Locks
from jaxwright.host import pythons
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.host.files import copy_file, write_if_changed
from jaxwright.wheel.machines import AARCH64, HOST, Machine

LOCK = "aarch64-qemu"
SLOWDOWN = 5  # Default time limits are this many times as long.

_PYTHON, _START, _NATIVE = "python-emulated", "emulator-start", "emulator-native-python"
# manylinux promises these, and the emulator's system has only glibc.
_SYSTEMS = ("libgcc_s.so.1", "libstdc++.so.6", "libz.so.1")

# QEMU passes it every program that an emulated process starts, as `-0 NAME PROGRAM ARGUMENTS`.
# Left to itself, QEMU would take this machine's own sh and git for aarch64 programs too.
# Graviton2's core has none of the later extensions, which a manylinux wheel must not need.
_START_SCRIPT = """\
#!/bin/sh
case $(command -p od -An -tx1 -w20 -N20 -- "$3" 2> /dev/null) in
  " 7f 45 4c 46 "*" b7 00")  # An ELF file for aarch64.
    export QEMU_EXECVE={start} QEMU_LD_PREFIX={sysroot} QEMU_CPU="${{QEMU_CPU:-neoverse-n1}}"
    export JAXWRIGHT_EMULATED=aarch64
    exec {qemu} "$@"
esac
shift 2
exec "$@"
"""


def locks_for(context: Context, locks: Locks, wanted: Python) -> list[CondaLock]:
    """Return the emulator's lock, and then that Python's."""
    return [locks.toolchain(LOCK), conda_pins.python(context, locks, wanted, AARCH64)]


def python(context: Context, locks: Locks, wanted: Python) -> Path:
    """Return the program of that Python for aarch64. What is missing is downloaded first."""
    needed = locks_for(context, locks, wanted)
    for lock in needed:
        conda.install(context, lock)
    qemu, prefix = (conda.prefix_of(context, lock) for lock in needed)
    start, program = prefix / "bin" / _START, prefix / "bin" / _PYTHON
    paths = {
        "start": start,
        "qemu": qemu / "bin/qemu-execve-aarch64",
        "sysroot": qemu / "aarch64-conda-linux-gnu/sysroot",
    }
    for library in (path for name in _SYSTEMS for path in prefix.glob(f"lib/{name}")):
        if not (copy := paths["sysroot"] / "lib64" / library.name).exists():
            copy_file(library, copy)
    quoted = {name: shlex.quote(str(path)) for name, path in paths.items()}
    write_if_changed(start, _START_SCRIPT.format(**quoted), 0o755)
    if native := _native_python(context, locks, wanted):
        _write_script(program.with_name(_NATIVE), shlex.quote(str(native)))
    else:
        program.with_name(_NATIVE).unlink(missing_ok=True)
    if not program.exists():  # The bytecode that conda ships is stale once it is unpacked.
        compile_bytecode(context, program, prefix / f"lib/python{wanted}")
    # With -0, Python takes the script for itself, and so finds an environment that links to it.
    real = shlex.quote(str(prefix / "bin" / f"python3.{wanted.minor}"))
    _write_script(program, f'{quoted["start"]} -0 "$0" {real}')
    return program


def is_emulated(program: Path) -> bool:
    """Whether it is a Python of ours, or that of an environment that was made from one."""
    return program.resolve().name == _PYTHON


def machine_of(program: Path) -> Machine:
    return AARCH64 if is_emulated(program) else HOST


def compile_bytecode(context: Context, program: Path, folder: Path) -> None:
    """A native Python does it for an emulated one, which would take a minute to import JAX."""
    native = program.resolve().with_name(_NATIVE)
    if is_emulated(program) and native.exists():
        # What fails here, such as a template, is compiled on import or never.
        context.run([native, "-Im", "compileall", "-qq", "-x", "/tests?/", "--", folder])


def _native_python(context: Context, locks: Locks, wanted: Python) -> Path | None:
    if found := pythons.find(context, wanted):
        return found.executable.resolve()  # An environment's own may not last.
    if context.offline:  # Only speed depends on it.
        return None
    return conda_pins.program_of(context, conda_pins.python(context, locks, wanted))


def _write_script(path: Path, command: str) -> None:
    write_if_changed(path, f'#!/bin/sh\nexec {command} "$@"\n', 0o755)
