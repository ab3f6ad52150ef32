"""Finds the first real error in what a project's build printed. The last is only its echo."""

import re
from collections.abc import Sequence

_SHOWN = 12
_TOOLS_ERROR = re.compile(
    r"^\S.*[:(]\d+[:)]\S* (fatal |catastrophic )?error\b"  # gcc, nvcc and Cython
    r"|undefined reference to|multiple definition of|cannot find -l|ld: (error|cannot)"
    r"|^(nvcc|ptxas|nvlink|cc1\w*|\S*(gcc|g\+\+)):? +(fatal|error)"
    r"|: command not found$"
    r"|^CMake Error|^(\S+:\d+:\d+: )?ERROR: |^ninja: error|^Error compiling Cython file"
)
_ANY_ERROR = re.compile(r"^[\w.]*(Error|Exception)\b|^(\S+: )?error:", re.IGNORECASE)
_NEXT_STEP = re.compile(
    r"\[\d+/\d+\]|-- |ninja: |g?make|\*\*\* |FAILED: |Call Stack|CMake Error|A full log"
    r"|compilation terminated|error: [Cc]ommand|Traceback|The backend "
)
_HINTS = {
    r"Could not resolve host|[Dd]ownload.* failed|Failed to clone|URLError": (
        "The project's build downloads something itself. Give it the network, or use "
        "--conda_packages and the project's option for an installed copy."
    ),
    r"CUDA is turned off|No CMAKE_CUDA_COMPILER|cuda\w*\.h: No such file": (
        "--enable_cuda supplies nvcc and CUDA's headers."
    ),
    r"No such file or directory|cannot find -l|Could (NOT|not) find|not found": (
        "If the build needs a library or a tool, name its conda-forge package in --conda_packages."
    ),
}


def first_error(lines: Sequence[str]) -> str:
    lines = [re.sub(r"\x1b\[[0-9;]*[mK]", "", line) for line in lines]
    for pattern in (_TOOLS_ERROR, _ANY_ERROR):
        for number, line in enumerate(lines):
            if pattern.search(line):
                shown = [line]
                for following in filter(str.strip, lines[number + 1 :]):
                    if len(shown) == _SHOWN or _NEXT_STEP.match(following):
                        break
                    shown.append(following)
                return "\n".join(line[:400] for line in shown)
    return "\n".join([*filter(str.strip, lines)][-_SHOWN:])


def hint_for(error: str) -> str | None:
    return next((hint for pattern, hint in _HINTS.items() if re.search(pattern, error)), None)
