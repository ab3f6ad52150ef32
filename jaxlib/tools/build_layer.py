"""Builds our thin layer as a wheel, with `python -m build` and setuptools."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from jaxwright.errors import JaxwrightError, exit_status_of
from jaxwright.wheel.archive import Member, read_wheel, write_wheel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--file", nargs=2, action="append", metavar=("SOURCE", "DESTINATION"))
    parser.add_argument("--output", type=Path, required=True)
    args = parser.parse_args()

    os.umask(0o022)  # Modes end up in the wheel, and must not be the user's.
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch)
        for source, destination in args.file:
            staged = tree / destination
            staged.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, staged)

        # The driver has checked the tools, and checking again would start setuptools twice.
        options = ["--wheel", "--no-isolation", "--skip-dependency-check"]
        result = subprocess.run(
            [sys.executable, "-I", "-m", "build", *options],
            cwd=tree,
            env={"PYTHONDONTWRITEBYTECODE": "1", "PYTHONNOUSERSITE": "1", "SOURCE_DATE_EPOCH": "0"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        if result.returncode:
            raise JaxwrightError(f"python -m build failed:\n{result.stdout}")
        (wheel,) = (tree / "dist").iterdir()
        # Compressed again: setuptools uses whichever zlib this Python was linked with.
        layer = read_wheel(wheel)
        members = [Member.from_bytes(m.name, m.read(), m.mode) for m in layer.members.values()]
        write_wheel(args.output, members, layer.dist_info)


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
