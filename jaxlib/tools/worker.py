"""Runs this package's programs, as a persistent worker of Bazel's or once.

Starting Python and importing the library took longer than most of the programs do. A worker imports
it once and forks for each request, so nothing that one action does can reach the next. Bazel starts
a new worker when the library changes.
"""

import contextlib
import importlib
import json
import os
import runpy
import sys
import tempfile
import traceback
from pathlib import Path

_SHARED = (
    "argparse",
    "auditwheel.lddtree",
    "auditwheel.policy",
    "elftools.elf.elffile",
    "jaxwright.kernels.depfile",
    "jaxwright.kernels.handlers",
    "jaxwright.wheel.grafting",
    "jaxwright.wheel.splice",
    "packaging.metadata",
    "pkgutil",  # For runpy.
)


def run(arguments: list[str]) -> None:
    """The program's file comes after its arguments."""
    sys.argv = [arguments[-1], *arguments[:-1]]
    runpy.run_path(arguments[-1], run_name="__main__")


def run_in_child(arguments: list[str]) -> tuple[int, str]:
    """Return the program's exit status and its output."""
    with tempfile.TemporaryFile() as output:
        if child := os.fork():
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            output.seek(0)
            return status, output.read().decode(errors="replace")
        status = 1
        try:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            for stream in (1, 2):
                os.dup2(output.fileno(), stream)
            run(arguments)
        except SystemExit as ending:
            status = int(ending.code or 0)
        except Exception:
            traceback.print_exc()
        finally:
            with contextlib.suppress(OSError):
                sys.stdout.flush()
                sys.stderr.flush()
            os._exit(status)


def serve() -> None:
    for module in _SHARED:
        importlib.import_module(module)
    for line in sys.stdin:
        request = json.loads(line)
        status, output = run_in_child(request["arguments"])
        response = {"exitCode": status, "output": output, "requestId": request.get("requestId", 0)}
        print(json.dumps(response), flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--persistent_worker":
        serve()
    else:
        run(Path(sys.argv[1].removeprefix("@")).read_text().removesuffix("\n").split("\n"))
