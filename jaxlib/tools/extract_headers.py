"""Extracts the XLA FFI headers from a jaxlib wheel."""

import argparse
import sys
from pathlib import Path

from jaxwright.errors import exit_status_of
from jaxwright.wheel import ffi
from jaxwright.wheel.archive import read_wheel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()

    for name, member in ffi.headers_in(read_wheel(args.wheel)).items():
        header = args.folder / name
        header.parent.mkdir(parents=True, exist_ok=True)
        header.write_bytes(member.read())


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
