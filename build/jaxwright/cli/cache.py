"""The `cache` command."""

import argparse

from jaxwright.console import Console
from jaxwright.shipped_cache import shipped_module


def run(args: argparse.Namespace, console: Console) -> int:
    status: int = shipped_module("_command").main(args.arguments, "jaxwright cache")
    return status
