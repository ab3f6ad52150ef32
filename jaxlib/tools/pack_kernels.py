"""Measures a library of kernels and packs it, having checked what its link read."""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from jaxwright.errors import JaxwrightError, exit_status_of
from jaxwright.kernels import depfile
from jaxwright.wheel import grafting, kernel_pack, manylinux, tags
from jaxwright.wheel.provenance import CompiledLibrary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for path in ("job", "output"):
        parser.add_argument(path, type=Path)
    args = parser.parse_args()

    job = json.loads(args.job.read_bytes())
    read = depfile.read_by_linker(Path(job["read"]))
    if unknown := depfile.undeclared(read, job["declared"], job["local"]):
        raise JaxwrightError(
            f"The link reads {unknown[0]}, which is not declared. An edit to that file would not "
            "be seen.",
            "Give jaxwright a --linkopt that holds its path. In a BUILD file, add it to "
            "`libraries` or `additional_linker_inputs`.",
        )
    with tempfile.TemporaryDirectory() as scratch:
        # The linker does not open what its libraries need in turn.
        libraries = filter(Path.is_file, map(Path, [*job["declared"], *read]))
        files = grafting.graft(Path(job["binary"]), libraries, Path(scratch), job["objcopy"])
        _pack(job, files, args.output)


def _pack(job: dict[str, Any], files: list[Path], output: Path) -> None:
    binary, handlers = files[0], json.loads(Path(job["handlers"]).read_bytes())
    needs = [manylinux.platform_needed(path, path.name, job["machine"]) or "" for path in files]
    library = CompiledLibrary(
        path=binary.name,
        platform="CUDA" if job["platform"] == "cuda" else "cpu",
        targets=list(handlers),
        architectures=job["architectures"],
        toolchains=[Path(name).read_text() for name in job["toolchains"]],
        debug_symbols=job["debug_symbols"],
        platform_needed=tags.raised_to(needs[0], needs),
        requires=job["requires"],
    )
    targets = {
        "library": library.path,
        "platform": library.platform,
        "handlers": handlers,
        "oldest_jaxlib": Path(job["oldest_jaxlib"]).read_text(),
    }
    kernel_pack.pack(files, library, json.dumps(targets, indent=2) + "\n", output)


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
