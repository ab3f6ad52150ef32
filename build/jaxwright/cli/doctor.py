"""The `doctor` command."""

import argparse

from jaxwright.cli.reporting import run_and_save
from jaxwright.console import Console
from jaxwright.doctor.examination import DoctorRequest, doctor


def run(args: argparse.Namespace, console: Console) -> int:
    request = DoctorRequest(args.python, args.cache_dir, args.only)
    return run_and_save(args, lambda: doctor(console, request))
