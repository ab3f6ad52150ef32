"""What the commands that make a report share: `--json`, `--junit` and the exit status."""

import argparse
from collections.abc import Callable
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.files import write_if_changed
from jaxwright.report import Report


def run_and_save(args: argparse.Namespace, check: Callable[[], Report]) -> int:
    """Runs `check`, writes the files that `add_report_flags` asks for, and returns the status."""
    for path in (args.json, args.junit):
        if path and path.is_dir():
            raise UsageError(f"{path} is a folder. Name the file to write.")
    if args.json and args.json == args.junit and not _is_stream(args.json):
        raise UsageError(f"--json and --junit both name {args.json}.")
    report = check()
    if args.json:
        _write(args.json, report.to_json())
    if args.junit:
        _write(args.junit, report.to_junit(f"jaxwright {args.command}"))
    return report.exit_status


def _is_stream(path: Path) -> bool:
    """A pipe or a device, such as /dev/stdout."""
    return path.exists() and not path.is_file()


def _write(path: Path, text: str) -> None:
    if _is_stream(path):
        path.write_text(text, encoding="utf-8")
    else:
        write_if_changed(path.resolve(), text.encode())
