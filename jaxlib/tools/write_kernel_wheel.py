"""Writes a wheel of packed kernels and their Python, for the rule `kernel_wheel`."""

import argparse
import sys
from pathlib import Path

from packaging.version import Version

from jaxwright.errors import exit_status_of
from jaxwright.wheel import manylinux, names
from jaxwright.wheel.archive import Member
from jaxwright.wheel.kernel_pack import PackedKernels
from jaxwright.wheel.standalone import Standalone


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for path in ("--output", "--start_up", "--oldest_jaxlib"):
        parser.add_argument(path, type=Path, required=True)
    for word in ("--name", "--machine"):
        parser.add_argument(word, required=True)
    parser.add_argument("--version", type=Version)
    for pairs in ("--kernels", "--file"):
        parser.add_argument(pairs, nargs=2, action="append", default=[])
    args = parser.parse_args()

    names.check_distribution(args.name)
    package = names.plugin_package(args.name)
    wheel = Standalone.of_kernels(
        args.name,
        [PackedKernels.read(Path(pack), f"{package}/{folder}") for pack, folder in args.kernels],
        start_up=args.start_up.read_bytes(),
        python=[Member.from_bytes(name, Path(file).read_bytes()) for file, name in args.file],
        python_needs=[
            manylinux.platform_needed(Path(file), name, args.machine) for file, name in args.file
        ],
        oldest_jaxlib=Version(args.oldest_jaxlib.read_text()),
        machine=args.machine,
    )
    wheel.write(args.output, args.version)


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
