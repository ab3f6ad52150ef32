"""Extracts the XLA FFI headers from a jaxlib wheel."""

import argparse
import sys
from pathlib import Path

from jaxwright.errors import BadWheelError, exit_status_of
from jaxwright.wheel.archive import read_wheel

INCLUDE = "jaxlib/include/"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()

    members = read_wheel(args.wheel).members
    if f"{INCLUDE}xla/ffi/api/ffi.h" not in members:
        raise BadWheelError(f"The base of jaxlib has no XLA FFI headers under {INCLUDE}.")
    for name, member in members.items():
        if name.startswith(INCLUDE):
            header = args.folder / name.removeprefix(INCLUDE)
            header.parent.mkdir(parents=True, exist_ok=True)
            header.write_bytes(member.read())


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
