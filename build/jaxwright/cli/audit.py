"""The `audit` command."""

import argparse
from pathlib import Path

from jaxwright.audit.budgets import parse_budgets
from jaxwright.audit.suite import audit
from jaxwright.cli.reporting import run_and_save
from jaxwright.console import Console
from jaxwright.wheel.identity import wheel_paths


def run(args: argparse.Namespace, console: Console) -> int:
    paths = wheel_paths(args.wheels or [Path("dist").absolute()])
    return run_and_save(args, lambda: audit(console, paths, parse_budgets(args.budget)))
