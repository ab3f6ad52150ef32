"""The `smoke` command."""

import argparse
from pathlib import Path

from jaxwright.console import Console
from jaxwright.errors import UsageError
from jaxwright.files import write_if_changed
from jaxwright.smoke.suite import SmokeRequest, smoke
from jaxwright.wheel.identity import wheel_paths


def run(args: argparse.Namespace, console: Console) -> int:
    for path in (args.json, args.junit):
        if path and path.is_dir():
            raise UsageError(f"{path} is a folder. Name the file to write.")
    paths = args.wheels or ([] if args.python else [Path("dist").absolute()])
    only = tuple(args.only.replace(",", " ").split()) if args.only else ()
    report = smoke(console, SmokeRequest(tuple(wheel_paths(paths)), args.python, args.device, only))
    if args.json:
        _write(args.json, report.to_json())
    if args.junit:
        _write(args.junit, report.to_junit("jaxwright smoke"))
    return report.exit_status


def _write(path: Path, text: str) -> None:
    if path.exists() and not path.is_file():  # A pipe or a device, such as /dev/stdout.
        path.write_text(text, encoding="utf-8")
    else:
        write_if_changed(path.resolve(), text.encode())
