"""Links FFI kernels into a library that needs nothing of the system but glibc, and packs it."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from jaxwright.errors import JaxwrightError, exit_status_of
from jaxwright.native.handlers import CompiledFolder, handlers_of
from jaxwright.wheel import kernel_pack, manylinux
from jaxwright.wheel.provenance import CompiledLibrary


def link(
    args: argparse.Namespace, library: Path, symbols: Iterable[str], options: list[str]
) -> str | None:
    """Returns what the linker said, if it failed. `library` is in a scratch folder."""
    # conda's gcc has a specs file that adds an RPATH into the toolchain. Its own specs do not.
    specs = library.with_name("specs")
    specs.write_bytes(subprocess.check_output([args.cxx, "-dumpspecs"]))
    # Exporting only the handlers keeps our C++ runtime apart from every other in the process.
    exports = library.with_name("exports")
    exports.write_text(f"{{ global: {'; '.join(sorted(set(symbols)))}; local: *; }};\n")

    command = [args.cxx, f"-specs={specs}", "-shared", "-o", library, *args.objects]
    command += ["-static-libstdc++", "-static-libgcc", "-Wl,--gc-sections,-z,defs"]
    # An RPATH, as in JAX's own libraries: LD_LIBRARY_PATH cannot shadow it.
    command += [f"-Wl,--version-script={exports},--disable-new-dtags", *options, *args.linkopt]
    if args.cuda:
        # Static, so that it loads wherever NVIDIA's runtime is, or is not, installed.
        command += [args.cuda / "targets/x86_64-linux/lib/libcudart_static.a"]
    command += ["-ldl", "-lpthread", "-lrt"]
    if not args.debug_symbols:
        command += ["-Wl,--strip-all"]
    result = subprocess.run(command, capture_output=True, errors="replace", check=False)
    return result.stderr if result.returncode else None


def link_failure(output: str, folders: list[CompiledFolder]) -> JaxwrightError:
    for folder in folders:
        for path, source in folder.objects.items():
            output = output.replace(str(path), f"{folder.name}/{source}")
    output = re.sub(r"(?m)^/.*?/bin/[\w-]*ld: |^collect2: .*", "", output).strip()
    if missing := re.search(r"undefined reference to .(.*).", output):
        return JaxwrightError(
            f"The symbol {missing[1]} is unresolved:\n{output}",
            "Define it in one of the folder's sources for this platform, or list its NVIDIA "
            "library under `nvidia_libraries` in kernels.toml.",
        )
    return JaxwrightError(f"The kernels could not be linked:\n{output}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("objects", nargs="+", type=Path)
    parser.add_argument("--cuda", type=Path, help="the CUDA toolchain, for CUDA kernels")
    parser.add_argument("--architectures", nargs="*", default=[])
    parser.add_argument("--linkopt", action="append", default=[])
    parser.add_argument("--debug_symbols", action="store_true")
    for path in ("--cxx", "--job", "--output"):
        parser.add_argument(path, type=Path, required=True)
    args = parser.parse_args()

    job, objects = json.loads(args.job.read_bytes()), {path.name: path for path in args.objects}
    folders = [
        CompiledFolder(f["name"], {objects[o]: s for o, s in f["objects"].items()}, f["named"])
        for f in job["folders"]
    ]
    handlers = handlers_of(folders, ".cu" if args.cuda else ".cc")
    with tempfile.TemporaryDirectory() as scratch:
        binary = Path(scratch, "libkernels.so")
        if (output := link(args, binary, handlers.values(), job["options"])) is not None:
            raise link_failure(output, folders)
        platform_needed = manylinux.platform_needed(binary, binary.name)
        assert platform_needed
        library = CompiledLibrary(
            path=binary.name,
            platform="CUDA" if args.cuda else "cpu",
            targets=list(handlers),
            architectures=args.architectures,
            toolchains=[folder.name for folder in (args.cxx.parents[1], args.cuda) if folder],
            debug_symbols=args.debug_symbols,
            platform_needed=platform_needed,
            requires=job["requires"],
        )
        targets = {
            "library": library.path,
            "platform": library.platform,
            "handlers": handlers,
            "oldest_jaxlib": job["oldest_jaxlib"],
        }
        kernel_pack.pack(binary, library, json.dumps(targets, indent=2) + "\n", args.output)


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
