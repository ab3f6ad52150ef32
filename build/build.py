#!/usr/bin/env python3
"""Runs jaxwright from this checkout. Needs nothing but Python 3.11 or later.

python build/build.py --enable_cuda --build_gpu_plugin
"""

import sys

if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        print(
            f"error: jaxwright needs Python 3.11 or later, not {sys.version.split()[0]}.",
            file=sys.stderr,
        )
        sys.exit(2)

    from pathlib import Path

    sys.dont_write_bytecode = True  # A dry run leaves the checkout as it was.
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "src"))
    from jaxwright.cli.launcher import launch

    sys.exit(launch(sys.argv[1:]))
