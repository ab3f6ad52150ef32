"""Times `kernels` on jaxbind against `python -m build -w` with the machine's compiler.

python benchmarks/projects.py [--repeats N] [--json FILE]
"""

import itertools
import resource
import shutil
import statistics
import sys
from collections.abc import Callable

from common import Figures, Sandbox, main, run

PROJECT = "jaxbind-1.3.1"


def measure(sandbox: Sandbox) -> Figures:
    scratch, folder = sandbox.scratch, sandbox.scratch / PROJECT
    download = ("download", "--no-deps", "--no-binary=jaxbind", PROJECT.replace("-", "=="))
    run(sys.executable, "-Im", "pip", *download, cwd=scratch)

    numbers = itertools.count()

    def ours(*, is_cached: bool = True, is_edited: bool = False) -> float:
        if not is_cached:
            shutil.rmtree(sandbox.cache / "jaxwright-ccache", ignore_errors=True)
        if is_edited:
            with (folder / "src/_jaxbind.cc").open("a") as source:
                source.write(f"int edit = {next(numbers)};\n")
        return sandbox.build("kernels", str(folder))

    def ordinary() -> float:
        python = next(sandbox.cache.glob("tools/*/bin/python"))
        return run(python, "-Im", "build", "-w", cwd=folder)

    def timed(build: Callable[[], float]) -> tuple[float, float]:
        """Wall and processor time, from fresh sources."""
        shutil.rmtree(folder, ignore_errors=True)
        shutil.unpack_archive(scratch / f"{PROJECT}.tar.gz", scratch)
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        return build(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    builds = {
        "with an empty ccache": lambda: ours(is_cached=False),
        "unchanged": ours,
        "after a one-line edit": lambda: ours(is_edited=True),
        "baseline": ordinary,
    }
    # They take turns, and the first round downloads everything.
    rounds = [{n: timed(b) for n, b in builds.items()} for _ in range(sandbox.repeats + 1)][1:]
    medians = {
        name: [*map(statistics.median, zip(*(one[name] for one in rounds), strict=True))]
        for name in builds
    }
    baseline, its_processor = medians.pop("baseline")
    return {
        name: {
            "seconds": seconds,
            "baseline": baseline,
            "ratio": seconds / baseline,
            "ratio of processor time": processor / its_processor,
        }
        for name, (seconds, processor) in medians.items()
    }


if __name__ == "__main__":
    main(__doc__, measure)
