"""Stands in for nvcc, so that the architectures do not depend on the project or on a GPU.

It takes `NVCC CCACHE always|default OPTIONS ARGUMENT...`, where CCACHE may be empty. Standard
library only.
"""

import hashlib
import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

_CHOICE = re.compile(r"(-gencode|--generate-code|-arch|--gpu-architecture|-code|--gpu-code)(=.*)?")
# These take one architecture, or none.
_SINGLE = re.compile(r"--?(ptx|cubin|optix-ir|version|help)|-[EV]")
_COMPILES = re.compile(r"-c|--compile")
_WRITES = re.compile(r"(-o|--output-file|-MF|-MT|--dependency-(?:output|target-name))(=.*)?")
_LISTS = re.compile(r"-MM?D|-MP|--generate-(nonsystem-)?dependencies-with-compile")


def with_architectures(arguments: list[str], options: list[str], *, always: bool) -> list[str]:
    """Unless `always`, the project's own choice stands, if it makes one."""
    words, others, chosen = list(arguments), [], []
    while words:
        if match := _CHOICE.fullmatch(word := words.pop(0)):
            chosen.append(match[2][1:] if match[2] else words.pop(0) if words else "")
        else:
            others.append(word)
    stands = chosen and "native" not in chosen and not always
    return arguments if stands or any(map(_SINGLE.fullmatch, others)) else [*options, *others]


def digest_of_inputs(nvcc: str, arguments: list[str]) -> str | None:
    """ccache preprocesses for one GPU alone, so it would miss an edit to the host's code."""
    words, kept = list(arguments), []
    while words:
        if match := _WRITES.fullmatch(word := words.pop(0)):
            words = words if match[2] else words[1:]
        elif not (_COMPILES.fullmatch(word) or _LISTS.fullmatch(word)):
            kept.append(word)
    listed = subprocess.run([nvcc, "-M", *kept], capture_output=True, check=False)
    names = re.findall(rb"(?:\\ |[^\s\\])+", listed.stdout.partition(b" : ")[2])
    digest = hashlib.sha256()
    for variable in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"):
        digest.update(os.fsencode(f"{os.environ.get(variable)}\0"))
    try:
        for name in names:
            content = Path(os.fsdecode(name.replace(b"\\ ", b" "))).read_bytes()
            digest.update(hashlib.sha256(content).digest())
    except OSError:
        return None
    # It does not hash -D options either, but only what they do to that one GPU's code.
    for before, word in itertools.pairwise(["", *kept]):
        is_file = before in ("--options-file", "-optf") and Path(word).is_file()
        text = os.fsdecode(Path(word).read_bytes()) if is_file else word
        digest.update(os.fsencode(f"{text}\0".replace(os.environ["CCACHE_BASEDIR"], "")))
    return digest.hexdigest() if names and not listed.returncode else None


def main() -> None:
    nvcc, ccache, when, options, *arguments = sys.argv[1:]
    arguments = with_architectures(arguments, options.split(), always=when == "always")
    # The variable names the same compiler, and its path changes with each build.
    arguments = [word for word in arguments if word != f"-ccbin={os.environ['NVCC_CCBIN']}"]
    # CMake's spelling hides the path from ccache, which would then hash it.
    pairs = (w.split("=", 1) if w.startswith("-isystem=") else [w] for w in arguments)
    arguments = [word for pair in pairs for word in pair]
    command = [nvcc, "-Wno-deprecated-gpu-targets", *arguments]
    is_compile = ccache and any(map(_COMPILES.fullmatch, arguments))
    if is_compile and (digest := digest_of_inputs(nvcc, arguments)):
        os.environ["CCACHE_NAMESPACE"] = digest
        command.insert(0, ccache)
    os.execv(command[0], command)


if __name__ == "__main__":
    main()
