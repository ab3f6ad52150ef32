"""Links FFI kernels into a library that needs nothing but glibc, and describes it."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from jaxwright.errors import JaxwrightError, exit_status_of
from jaxwright.wheel import elf


def link(args: argparse.Namespace, scratch: Path) -> None:
    # conda's gcc has a specs file that adds an RPATH into the toolchain. Its built-in specs do not.
    specs = scratch / "specs"
    specs.write_bytes(subprocess.check_output([args.cxx, "-dumpspecs"]))
    # Exporting only the handlers keeps our C++ runtime apart from every other in the process.
    exports = scratch / "exports"
    exports.write_text(f"{{ global: {'; '.join(args.handlers.values())}; local: *; }};\n")

    command = [args.cxx, f"-specs={specs}", "-shared", "-o", args.library, *args.objects]
    command += ["-static-libstdc++", "-static-libgcc", "-Wl,--gc-sections,-z,defs"]
    command += [f"-Wl,--version-script={exports},--no-undefined-version", *args.linkopt]
    if args.cuda:
        # Static, so that it loads wherever NVIDIA's libraries are, or are not, installed.
        command += [args.cuda / "targets/x86_64-linux/lib/libcudart_static.a"]
        command += ["-ldl", "-lpthread", "-lrt"]
    if not args.debug_symbols:
        command += ["-Wl,--strip-all"]
    if subprocess.run(command, check=False).returncode:
        raise JaxwrightError("The kernels could not be linked.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("objects", nargs="+")
    parser.add_argument("--cxx", type=Path, required=True)
    parser.add_argument("--cuda", type=Path, help="the CUDA toolchain, for CUDA kernels")
    parser.add_argument("--architectures", nargs="*", default=[])
    parser.add_argument("--handlers", type=json.loads, required=True)
    parser.add_argument("--linkopt", action="append", default=[])
    parser.add_argument("--debug_symbols", action="store_true")
    for output in ("--library", "--targets", "--record"):
        parser.add_argument(output, type=Path, required=True)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        link(args, Path(scratch))

    platform = "CUDA" if args.cuda else "cpu"
    targets = {"library": args.library.name, "platform": platform, "handlers": args.handlers}
    args.targets.write_text(json.dumps(targets, indent=2) + "\n")
    record = {
        "path": args.library.name,
        "platform": platform,
        "targets": sorted(args.handlers),
        "architectures": args.architectures,
        "toolchains": [folder.name for folder in (args.cxx.parents[1], args.cuda) if folder],
        "debug_symbols": args.debug_symbols,
        "platform_needed": elf.platform_needed(args.library, args.library.name),
    }
    args.record.write_text(json.dumps(record))


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
