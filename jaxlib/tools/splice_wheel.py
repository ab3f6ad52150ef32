"""Splices a base, a thin wheel, kernels and an overlay into a finished wheel."""

import argparse
import json
import sys
from pathlib import Path

from jaxwright.errors import exit_status_of
from jaxwright.wheel import versions
from jaxwright.wheel.archive import read_wheel
from jaxwright.wheel.distributions import Distribution
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.kernel_pack import PackedKernels
from jaxwright.wheel.overlay import PackedOverlay
from jaxwright.wheel.splice import splice


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--project", type=Distribution.named, required=True)
    for path in ("--base", "--layer", "--environment", "--output"):
        parser.add_argument(path, type=Path, required=True)
    parser.add_argument("--overlay", type=Path, nargs="+", default=[])
    parser.add_argument("--kernels", nargs=2, action="append", default=[])
    parser.add_argument("--strip", type=Path, nargs="+", default=[])
    parser.add_argument("--suffix")
    args = parser.parse_args()

    environment = json.loads(args.environment.read_bytes())
    splice(
        args.project,
        WheelInfo.of(args.base),
        read_wheel(args.layer),
        args.output,
        overlay=PackedOverlay.read(*args.overlay),
        kernels=[PackedKernels.read(Path(pack), folder) for pack, folder in args.kernels],
        strip=args.strip,
        suffix=versions.suffix_for_wheel_type(environment) if args.suffix is None else args.suffix,
        timestamp=versions.source_date_epoch(environment),
    )


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
