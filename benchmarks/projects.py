"""Times `kernels` on jaxbind against `python -m build -w` with the machine's compiler.

python benchmarks/projects.py [--repeats N] [--json FILE]
"""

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

    def ours() -> float:
        shutil.rmtree(sandbox.cache / "projects", ignore_errors=True)
        return sandbox.build("kernels", str(folder))

    def ordinary(installer: str) -> float:
        python = next(sandbox.cache.glob("tools/*/bin/python"))
        return run(python, "-Im", "build", "-w", f"--installer={installer}", cwd=folder)

    def timed(build: Callable[[], float]) -> tuple[float, float]:
        """Wall and processor time, from fresh sources: jaxbind keeps its build folder."""
        shutil.rmtree(folder, ignore_errors=True)
        shutil.unpack_archive(scratch / f"{PROJECT}.tar.gz", scratch)
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        return build(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    builds = {"ours": ours, "pip": lambda: ordinary("pip"), "uv": lambda: ordinary("uv")}
    # They take turns, and the first round fills every cache.
    rounds = [{n: timed(b) for n, b in builds.items()} for _ in range(sandbox.repeats + 1)][1:]

    def against(installer: str) -> dict[str, float]:
        seconds, processor = map(statistics.median, zip(*(r["ours"] for r in rounds), strict=True))
        theirs = [*map(statistics.median, zip(*(r[installer] for r in rounds), strict=True))]
        return {
            "seconds": seconds,
            "baseline": theirs[0],
            "ratio": seconds / theirs[0],
            "ratio of processor time": processor / theirs[1],
        }

    timed(ours)
    unchanged = sandbox.median(lambda: sandbox.build("kernels", str(folder)))
    return {
        "against build": against("pip"),
        "against build --installer=uv": against("uv"),
        "unchanged": {"seconds": unchanged},
    }


if __name__ == "__main__":
    main(__doc__, measure)
