"""Compiles one kernel source, in a tree that holds nothing but it and its headers.

The compiler is given none of the user's paths. So the object is the same wherever their folder
lies, and nvcc, which pastes its arguments into shell commands, never meets their names. Only
debug information has them, so that a debugger finds the sources.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

_PLACE = re.compile(
    r"(?m)(^|(?<=from ))(?!In file|\s)(.+?)(?=:[0-9]+[:,]|\([0-9]+\):|: (?:In|At) )"
)
_OBJECT, _DEFINES, _PREFIX_MAPS = ".object.o", ".defines.h", ".prefix-maps"


def stage(job: dict[str, Any], inputs: Path, scratch: Path) -> Path:
    """Returns the place of the kernel folder, deep enough for every path that leads out of it."""
    depth = max(Path(name).parts.count("..") for name in (*job["files"], *job["include"]))
    root = scratch.joinpath(*["_"] * depth, "_")
    for number, name in enumerate(job["files"]):
        if not Path(name).is_absolute():
            link = Path(os.path.normpath(root / name))
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(f"{inputs}.{number}")
    return root


def arguments(job: dict[str, Any], root: Path, headers: Path, *, is_cuda: bool) -> list[str]:
    """Makes plain names for all that the compiler reads, beside the source."""
    source: Path = root / job["source"]
    words = []
    folders = [("-I", root / name) for name in job["include"]]
    folders += [("-isystem", Path(name)) for name in (headers, *job["system_include"])]
    for number, (flag, folder) in enumerate(folders):
        source.with_name(f".include-{number}").symlink_to(os.path.normpath(folder))
        words += [flag, f".include-{number}"]

    defines = (define.partition("=") for define in job["defines"])
    text = "".join(f"#define {name} {value if equals else 1}\n" for name, equals, value in defines)
    source.with_name(_DEFINES).write_text(text, encoding="utf-8")

    name = source.name
    if not re.fullmatch(r"\w[\w.+-]*", name, re.ASCII):
        name = f".source{source.suffix}"
        source.with_name(name).symlink_to(source)
    if is_cuda:
        # Without these nvcc embeds its process id and the source's real path.
        label = re.sub(r"[^A-Za-z0-9./]", "_", job["source"])
        words += ["--objdir-as-tempdir", f"-Xcudafe=--orig_src_path_name={label}"]
        words += [f"-Xcicc=--orig_src_path_name,{label}"]
    return [*words, "-include", _DEFINES, *job["options"], "-c", name, "-o", _OBJECT]


def debug_option(places: dict[str, Any], source: Path, *, is_cuda: bool) -> str:
    """Has gcc record the real paths. They go through a file, which nvcc's shell does not read."""
    real = Path(places["source"])
    maps = {"/proc/self/cwd": str(real.parent), f".source{source.suffix}": str(real)}
    maps |= {f".include-{n}/": f"{folder}/" for n, folder in enumerate(places["include"])}
    options = (f"-fdebug-prefix-map={old}={new}" for old, new in maps.items())
    escaped = (re.sub(r"""[\s'"\\]""", r"\\\g<0>", option) for option in options)
    source.with_name(_PREFIX_MAPS).write_bytes(os.fsencode("\n".join(escaped)))
    return f"--compiler-options=@{_PREFIX_MAPS}" if is_cuda else f"@{_PREFIX_MAPS}"


def with_real_paths(output: str, folder: Path) -> str:
    def real(match: re.Match[str]) -> str:
        path = os.path.realpath(folder / match[2])
        return path if os.path.isfile(path) else match[2]  # noqa: PTH113

    return _PLACE.sub(real, output)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for path in ("--job", "--headers", "--output"):
        parser.add_argument(path, type=lambda text: Path(text).absolute(), required=True)
    parser.add_argument("--places", type=Path, help="where the files are, for a debug build")
    parser.add_argument("compiler", nargs="+", help="with the options that all sources get")
    args = parser.parse_args()

    job = json.loads(args.job.read_bytes())
    stem, platform, _ = args.job.name.split(".")
    with tempfile.TemporaryDirectory() as scratch:
        root = stage(job, args.job.with_name(stem), Path(scratch))
        source = root / job["source"]
        command = [*args.compiler, *arguments(job, root, args.headers, is_cuda=platform == "cuda")]
        if args.places:
            places = json.loads(args.places.read_bytes())
            command.append(debug_option(places, source, is_cuda=platform == "cuda"))
        result = subprocess.run(
            command,
            cwd=source.parent,
            # PWD keeps this folder out of debug information. nvcc runs rm from PATH.
            env={"PATH": "/usr/bin:/bin", "PWD": "/proc/self/cwd"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            check=False,
        )
        output = with_real_paths(result.stdout, source.parent)
        if result.returncode:
            print(f"error: Compiling {source.resolve()} failed:\n{output}", file=sys.stderr)
        else:
            shutil.copyfile(source.with_name(_OBJECT), args.output)
            # nvcc repeats each for every architecture. The driver shows the marked lines.
            for line in dict.fromkeys(re.findall(r".*: warning\b.*", output)):
                print(f"kernel warning: {line}", file=sys.stderr)
    return 1 if result.returncode else 0


if __name__ == "__main__":
    sys.exit(main())
