"""Measures a library of kernels and packs it, having checked what its link read."""

import argparse
import json
import sys
from pathlib import Path

from jaxwright.errors import JaxwrightError, exit_status_of
from jaxwright.native import depfile
from jaxwright.wheel import kernel_pack, manylinux
from jaxwright.wheel.provenance import CompiledLibrary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for path in ("job", "output"):
        parser.add_argument(path, type=Path)
    args = parser.parse_args()

    job = json.loads(args.job.read_bytes())
    read = depfile.read_by_linker(Path(job["read"]))
    if files := depfile.undeclared(read, job["declared"], job["local"]):
        raise JaxwrightError(
            f"The link reads {files[0]}, which is not declared. An edit to that file would not be "
            "seen.",
            "Give jaxwright a --linkopt that holds its path. In a BUILD file, add it to "
            "`libraries` or `additional_linker_inputs`.",
        )
    binary, handlers = Path(job["binary"]), json.loads(Path(job["handlers"]).read_bytes())
    platform_needed = manylinux.platform_needed(binary, binary.name)
    assert platform_needed
    library = CompiledLibrary(
        path=binary.name,
        platform="CUDA" if job["platform"] == "cuda" else "cpu",
        targets=list(handlers),
        architectures=job["architectures"],
        toolchains=[Path(name).read_text() for name in job["toolchains"]],
        debug_symbols=job["debug_symbols"],
        platform_needed=platform_needed,
        requires=job["requires"],
    )
    targets = {
        "library": library.path,
        "platform": library.platform,
        "handlers": handlers,
        "oldest_jaxlib": Path(job["oldest_jaxlib"]).read_text(),
    }
    kernel_pack.pack(binary, library, json.dumps(targets, indent=2) + "\n", args.output)


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
