"""`--editable`: each wheel as a folder for `pip install -e`."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jaxwright.delivery import install, tree
from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import dump_document, load_document, signature_of, write_if_changed
from jaxwright.host.pythons import Interpreter
from jaxwright.wheel.archive import Member, digest_of
from jaxwright.wheel.contents import Contents
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.names import module_of

SCHEMA = 1

_STATE = ".jaxwright/state.json"
_PYPROJECT = b"""\
[build-system]
requires = []
build-backend = "backend"
backend-path = [".jaxwright"]
"""

#: For each file that we wrote: its digest, and its signature just after.
Files = dict[str, list[str]]


def folder_of(output: Path, name: str) -> Path:
    return output / module_of(name)


def read_state(folder: Path) -> Files:
    """Refuses a folder that is somebody else's."""
    path = folder / _STATE
    if not path.parent.is_dir():
        if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
            raise UsageError(
                f"{folder} was not made by jaxwright, and --editable would write into it.",
                "Move it away, or choose another --output_path.",
            )
        return {}
    try:
        files = load_document(path.read_bytes(), SCHEMA, path)["files"]
        return {name: [digest, signature] for name, (digest, signature) in files.items()}
    except (AttributeError, FileNotFoundError, KeyError, TypeError, ValueError):
        return {}  # Then no file is known to be ours, and none is lost.


def unpack(context: Context, wheel: WheelInfo, output: Path) -> None:
    folder = folder_of(output, wheel.name)
    earlier, wanted = read_state(folder), _members(wheel)
    (folder / _STATE).parent.mkdir(parents=True, exist_ok=True)

    def digest_now(name: str) -> str | None:
        if not (folder / name).is_file():
            return None
        digest, signature = earlier.get(name, ["", ""])
        return digest if signature == signature_of(folder / name) else digest_of(folder / name)

    write, remove, edited = [], [], {}
    for name in sorted(wanted.keys() | earlier.keys()):
        found, new = digest_now(name), wanted[name].digest if name in wanted else None
        old = earlier[name][0] if name in earlier else None
        if found == new:
            continue
        if found not in (None, old):
            if new in (None, old):
                context.console.note(f"{folder / name} has your edits, and is left as it is.")
                edited[name] = [old or "", ""]
                continue
            kept = _free_name(folder / name)
            os.link(folder / name, kept)
            context.console.warn(
                f"{folder / name} has changed in the build. Your edits are in {kept.name}."
            )
        if new:
            write.append(wanted[name])
        else:
            remove.append(name)
    tree.update(folder, write, remove)

    files = {n: edited.get(n) or [m.digest, signature_of(folder / n)] for n, m in wanted.items()}
    state = {"wheel": wheel.archive.path.name, "files": files}
    write_if_changed(folder / _STATE, dump_document(SCHEMA, state))
    count = sum(member.name in wheel.archive.members for member in write) + len(remove)
    context.console.say(f"{folder}: {count} file{'s' * (count != 1)} changed")


def install_command(output: Path, wheels: Sequence[WheelInfo]) -> str:
    folders = [word for wheel in wheels for word in ("-e", str(folder_of(output, wheel.name)))]
    return shlex.join(["pip", "install", *folders])


def link(
    context: Context, environment: Interpreter, output: Path, wheels: Sequence[WheelInfo]
) -> None:
    """Runs `pip install -e` for each folder whose metadata the environment does not have yet."""
    places = {folder_of(output, wheel.name): [wheel] for wheel in wheels}
    for folder, (wheel,) in places.items():
        info = Contents.of(wheel.archive).info
        is_current = any(
            install.is_editable(found, folder)
            and all(
                found.read_text(name) == info[name].text().replace("\r\n", "\n")
                for name in info.keys() & {"METADATA", "entry_points.txt"}
            )
            for found in environment.installed(wheel.name)
        )
        if not is_current:
            context.console.say(
                f"{wheel.name}: {install.by_uv(context, environment, '-e', folder)}"
            )
    install.confirm(context, environment, places)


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


def _free_name(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.edited{number or ''}") for number in range(10_000))
    return next(name for name in names if not os.path.lexists(name))
