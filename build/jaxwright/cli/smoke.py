"""The `smoke` command."""

import argparse
from pathlib import Path

from jaxwright.cli.reporting import run_and_save
from jaxwright.console import Console
from jaxwright.smoke.suite import SmokeRequest, smoke
from jaxwright.wheel.identity import wheel_paths


def run(args: argparse.Namespace, console: Console) -> int:
    paths = args.wheels or ([] if args.python else [Path("dist").absolute()])
    request = SmokeRequest(tuple(wheel_paths(paths)), args.python, args.device, args.only)
    return run_and_save(args, lambda: smoke(console, request))
