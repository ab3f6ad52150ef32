"""Installs the programs that tests and linters need from conda-forge, and prints their folder.

With --lock it solves the specs in test-tools.json again first.
"""

import contextlib
import sys
from pathlib import Path

from jaxwright.downloads import conda
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.errors import exit_status_of
from jaxwright.host.context import Context

LOCK = Path(__file__).with_name("test-tools.json")


def main() -> None:
    context, lock = Context(), CondaLock.read(LOCK)
    with contextlib.redirect_stdout(sys.stderr):
        if "--lock" in sys.argv:
            lock = conda.solve(context, lock)
            LOCK.write_text(lock.dumps())
        conda.install(context, lock)
    print(conda.prefix_of(context, lock))


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
