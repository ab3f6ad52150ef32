"""The build backend in an `--editable` folder. It needs nothing, so pip downloads nothing.

The driver copies this file, and does not import it.
"""

import base64
import csv
import hashlib
import io
import json
import os
import zipfile
from pathlib import Path

_OURS = Path(__file__).resolve().parent


def build_editable(wheel_directory: str, *_: object, **__: object) -> str:
    return _write(wheel_directory, editable=True)


def build_wheel(wheel_directory: str, *_: object, **__: object) -> str:
    return _write(wheel_directory, editable=False)


def _write(folder: str, *, editable: bool) -> str:
    state, root = json.loads((_OURS / "state.json").read_bytes()), _OURS.parent
    stem, version = state["wheel"].split("-")[:2]
    info = f"{stem}-{version}.dist-info"
    record = io.StringIO()
    with zipfile.ZipFile(Path(folder, state["wheel"]), "w") as wheel:

        def add(name: str, content: bytes, mode: int = 0o100644) -> None:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = mode << 16
            wheel.writestr(entry, content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            csv.writer(record).writerow([name, f"sha256={digest.decode()}", len(content)])

        for name in state["files"]:
            if name.startswith(".jaxwright/info/"):
                add(name.replace(".jaxwright/info", info, 1), (root / name).read_bytes())
            elif not (editable or name.startswith(".jaxwright/") or name == "pyproject.toml"):
                add(name, (root / name).read_bytes(), (root / name).stat().st_mode)
        if editable:
            add(f"__editable__.{stem}.pth", os.fsencode(root) + b"\n")
        wheel.writestr(f"{info}/RECORD", f"{record.getvalue()}{info}/RECORD,,\n")
    return str(state["wheel"])
