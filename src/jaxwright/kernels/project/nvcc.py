"""Stands in for nvcc, so that the architectures do not depend on the project or on a GPU.

It takes `NVCC always|default OPTIONS ARGUMENT...`. Standard library only.
"""

import os
import re
import sys

_CHOICE = re.compile(r"(-gencode|--generate-code|-arch|--gpu-architecture|-code|--gpu-code)(=.*)?")
# These take one architecture, or none.
_SINGLE = re.compile(r"--?(ptx|cubin|optix-ir|version|help)|-[EV]")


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


if __name__ == "__main__":
    nvcc, when, options, *arguments = sys.argv[1:]
    arguments = with_architectures(arguments, options.split(), always=when == "always")
    os.execv(nvcc, [nvcc, "-Wno-deprecated-gpu-targets", *arguments])
