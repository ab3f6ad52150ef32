"""Times this checkout against the first release, from an empty cache folder and then warm.

    python benchmarks/earlier_release.py [--repeats N] [--json FILE]

The two take turns, so that a machine whose speed drifts treats them alike. A ratio under 1 means
that this checkout takes less time.
"""

import itertools
import shutil
import statistics
from collections.abc import Callable
from pathlib import Path

from common import REPOSITORY, Figures, Sandbox, main, peak_python_memory, run

EARLIER = "9235a72"
CUDA = ("--enable_cuda", "--build_gpu_plugin")


def measure(current: Sandbox) -> Figures:
    earlier, numbers = Sandbox(current.scratch / "earlier", current.repeats), itertools.count()
    run("git", "clone", "--no-checkout", REPOSITORY, earlier.checkout, cwd=current.scratch)
    run("git", "checkout", EARLIER, cwd=earlier.checkout)

    def compare(step: Callable[[Sandbox], float], repeats: int) -> dict[str, float]:
        pairs = [(step(current), step(earlier)) for _ in range(repeats)]
        seconds, baseline = map(statistics.median, zip(*pairs, strict=True))
        return {"seconds": seconds, "baseline": baseline, "ratio": seconds / baseline}

    def cold(sandbox: Sandbox) -> float:
        if sandbox.cache.exists():
            sandbox.shut_down()
            run("chmod", "-R", "u+w", sandbox.cache, cwd=sandbox.scratch)
            shutil.rmtree(sandbox.cache)
            shutil.rmtree(sandbox.scratch / "dist")
        return sandbox.build(*CUDA)

    def edit(sandbox: Sandbox, name: str, *flags: str) -> float:
        (path := Path(sandbox.scratch, name)).parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(f"# edit {next(numbers)}\n")
        return sandbox.build(*CUDA, *flags)

    warm: dict[str, Callable[[Sandbox], float]] = {
        "nothing changed": lambda sandbox: sandbox.build(*CUDA),
        "all three repackaged": lambda s: s.build(*CUDA, f"--version_suffix=+n{next(numbers)}"),
        "one Python file of our layer": lambda s: edit(s, "checkout/jaxlib/cache/__init__.py"),
        "one Python file of an overlay": lambda s: edit(s, "over/jaxlib/a.py", "--overlay=over"),
    }
    try:
        with peak_python_memory(current.cache) as peak:
            cold(current)
        results = {"from an empty cache": compare(cold, min(current.repeats, 3))}
        results |= {name: compare(step, 2 * current.repeats + 1) for name, step in warm.items()}
    finally:
        earlier.shut_down()
    return results | {"the largest Python process": {"MB": peak[0]}}


if __name__ == "__main__":
    main(__doc__, measure)
