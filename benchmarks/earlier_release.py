"""Times this checkout against the first release, from an empty cache folder and then warm.

    python benchmarks/earlier_release.py [--repeats N] [--json FILE]

A ratio under 1 means that this checkout takes less time.
"""

import itertools
from collections.abc import Callable
from pathlib import Path

from common import FIRST_RELEASE, Figures, Sandbox, main, peak_python_memory

CUDA = ("--enable_cuda", "--build_gpu_plugin")
COMMENT = "# edit {}\n"
CODE = '[[gnu::constructor]] void Edit{}() {{ asm("nop"); }}\n'  # It changes the object.


def cold(sandbox: Sandbox) -> float:
    return sandbox.build_from_nothing(*CUDA)


def measure(current: Sandbox) -> Figures:
    numbers = itertools.count()

    def edit(name: str, line: str, *flags: str) -> Callable[[Sandbox], float]:
        def step(sandbox: Sandbox) -> float:
            (path := Path(sandbox.scratch, name)).parent.mkdir(parents=True, exist_ok=True)
            with path.open("a") as file:
                file.write(line.format(next(numbers)))
            return sandbox.build(*CUDA, *flags)

        return step

    warm: dict[str, Callable[[Sandbox], float]] = {
        "nothing changed": lambda sandbox: sandbox.build(*CUDA),
        "all three repackaged": lambda s: s.build(*CUDA, f"--version_suffix=+n{next(numbers)}"),
        "one Python file of our layer": edit("checkout/jaxlib/cache/__init__.py", COMMENT),
        "one Python file of an overlay": edit("over/jaxlib/a.py", COMMENT, "--overlay=over"),
        "one kernel source": edit("checkout/jaxlib/kernels/axpy.cc", CODE),
    }
    with current.another("earlier", FIRST_RELEASE) as earlier:
        with peak_python_memory(current.cache) as peak:
            cold(current)
        results = {"from an empty cache": current.compare(earlier, cold, min(current.repeats, 3))}
        for name, step in warm.items():
            results[name] = current.compare(earlier, step, 2 * current.repeats + 1)
    return results | {"the largest Python process": {"MB": peak[0]}}


if __name__ == "__main__":
    main(__doc__, measure)
