"""Extracts the XLA FFI headers from a jaxlib wheel, and records its version."""

import argparse
import sys
from pathlib import Path

from jaxwright.errors import exit_status_of
from jaxwright.wheel import ffi
from jaxwright.wheel.info import WheelInfo


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for path in ("wheel", "folder", "version"):
        parser.add_argument(path, type=Path)
    args = parser.parse_args()

    jaxlib = WheelInfo.of(args.wheel)
    args.version.write_text(jaxlib.version.base_version)
    for name, member in ffi.headers_in(jaxlib.archive).items():
        header = args.folder / name
        header.parent.mkdir(parents=True, exist_ok=True)
        header.write_bytes(member.read())


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
