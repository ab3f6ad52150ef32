"""`--editable`: each wheel as a folder for `pip install -e`."""

import contextlib
import json
import os
import shlex
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_wheel_filename

from jaxwright.errors import UsageError
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.host.files import dump_document, signature_of, write_if_changed
from jaxwright.pipeline import tree
from jaxwright.wheel.archive import Member
from jaxwright.wheel.contents import Contents
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.names import module_of

_STATE = ".jaxwright/state.json"
_DAMAGED = (KeyError, OSError, TypeError, ValueError)
_PYPROJECT = b"""\
[build-system]
requires = []
build-backend = "backend"
backend-path = [".jaxwright"]
"""


def folder_of(output: Path, name: str) -> Path:
    return output / module_of(name)


def check_folder(folder: Path, python: Python) -> None:
    """Refuse a folder that is somebody else's, or that another Python's environment may use."""
    read_state(folder)
    with contextlib.suppress(*_DAMAGED):
        tags = parse_wheel_filename(_wheel_in(folder))[3]
        if not python.runs(tags):
            raise UsageError(
                f"{folder} is for Python {Python.required_by(tags)}, and a build for {python} "
                "would break the environments that use it.",
                "Choose another --output_path, or delete the folder if no environment uses it.",
            )


def read_state(folder: Path) -> tree.Files:
    """Return the files that we wrote. If the state is damaged there are none, and none is lost."""
    if (folder / _STATE).parent.is_dir():
        return tree.read_files(folder / _STATE)
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(
            f"{folder} was not made by jaxwright, and --editable would write into it.",
            "Move it away, or choose another --output_path.",
        )
    return {}


def unpack(context: Context, wheel: WheelInfo, output: Path) -> Path:
    """Bring the wheel's folder up to date, losing none of the user's edits, and return it."""
    folder, console = folder_of(output, wheel.name), context.console
    earlier, wanted = read_state(folder), _members(wheel)
    (folder / _STATE).parent.mkdir(parents=True, exist_ok=True)
    suspect = tree.unfinished(folder, wheel.name)
    with contextlib.suppress(*_DAMAGED):
        if (version := parse_wheel_filename(_wheel_in(folder))[1]) != wheel.version:
            console.warn(f"{folder} was {version} until now. Install it again wherever it is used.")

    write, remove, edited = [], [], {}
    for name in sorted({*wanted, *earlier, *suspect}):
        found = tree.digest_now(folder, name, earlier)
        new, old = wanted[name].digest if name in wanted else None, earlier.get(name, [None])[0]
        if found == new and name not in suspect:
            if not new or tree.has_mode_of(folder, wanted[name]):
                continue
        elif found not in (None, new, old, *suspect.get(name, ())):
            if new in (None, old):
                console.note(f"{folder / name} has your edits, and is left as it is.")
                edited[name] = [old or "", ""]
                continue
            kept = tree.keep_edits(folder / name)
            console.warn(
                f"{folder / name} has changed in the build. Your edits are in {kept.name}."
            )
        if new:
            write.append(wanted[name])
        else:
            remove.append(name)

    digests = {name: [""] for name in remove} | {m.name: [m.digest] for m in write}
    with tree.changing(folder, wheel.name, digests):
        tree.update(folder, write, remove)
        files = {
            n: edited.get(n) or [m.digest, signature_of(folder / n)] for n, m in wanted.items()
        }
        state = {"wheel": wheel.archive.path.name, "files": files}
        for abandoned in folder.glob(".jaxwright/.state.json.*.part"):
            abandoned.unlink()
        write_if_changed(folder / _STATE, dump_document(tree.SCHEMA, state))
    count = sum(member.name in wheel.archive.members for member in write) + len(remove)
    console.say(f"{folder}: {count} file{'s' * (count != 1)} changed")
    return folder


def install_command(folders: Iterable[Path], jax: Path | None) -> str:
    words = [word for folder in folders for word in ("-e", str(folder))]
    return shlex.join(["pip", "install", *words, *([str(jax)] if jax else [])])


def _members(wheel: WheelInfo) -> dict[str, Member]:
    contents = Contents.of(wheel.archive)
    members = [
        *contents.payload.values(),
        *(
            replace(member, name=f".jaxwright/info/{name}")
            for name, member in contents.info.items()
        ),
        Member.from_bytes(
            ".jaxwright/backend.py", Path(__file__).with_name("editable_backend.py").read_bytes()
        ),
        Member.from_bytes("pyproject.toml", _PYPROJECT),
    ]
    return {member.name: member for member in members}


def _wheel_in(folder: Path) -> str:
    return str(json.loads((folder / _STATE).read_bytes())["wheel"])
