"""Installs the programs that tests and linters need from conda-forge, and prints their folder.

With --lock it solves the specs in test-tools.json again first.
"""

import contextlib
import sys
from pathlib import Path

from jaxwright.console import Console
from jaxwright.errors import exit_status_of
from jaxwright.fetch import conda
from jaxwright.fetch.locks import read_toolchain

LOCK = Path(__file__).with_name("test-tools.json")


def main() -> None:
    lock = read_toolchain(LOCK)
    with contextlib.redirect_stdout(sys.stderr):
        if "--lock" in sys.argv:
            lock = conda.solve_again(Console(), lock)
            LOCK.write_text(lock.dumps())
        if not conda.is_ready(lock):
            conda.install(Console(), lock)
    print(conda.prefix_of(lock))


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
