"""Takes the symbol tables out of the libraries in a base, a pack of kernels or an overlay."""

import argparse
import sys
from pathlib import Path

from jaxwright.errors import exit_status_of
from jaxwright.wheel import symbols
from jaxwright.wheel.archive import read_wheel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for path in ("objcopy", "wheel", "output"):
        parser.add_argument(path, type=Path)
    args = parser.parse_args()
    symbols.pack(read_wheel(args.wheel), args.objcopy, args.output)


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
