"""Times the README's build, and what follows it, against any commit in the same run.

    python benchmarks/mission.py --baseline COMMIT [--repeats N] [--json FILE]

Each side has a copy of its checkout and a cache folder of its own, and the two take turns.
"""

import itertools
import subprocess
import sys

from common import Figures, Sandbox, main, run

MISSION = ("--enable_cuda", "--build_gpu_plugin")
PROGRAM = "import jax, jaxlib.edited; assert jaxlib.edited.n == {}; jax.numpy.ones(2).sum()"
_numbers = itertools.count()


def megabytes(sandbox: Sandbox) -> float:
    return float(subprocess.check_output(["du", "-sm", sandbox.cache]).split()[0])


def edit_overlay(sandbox: Sandbox) -> int:
    (file := sandbox.scratch / "overlay/jaxlib/edited.py").parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"n = {(number := next(_numbers))}")
    return number


def after_an_edit(sandbox: Sandbox) -> float:
    edit_overlay(sandbox)
    return sandbox.build(*MISSION, "--overlay=overlay")


def installed_and_run(sandbox: Sandbox) -> float:
    python = sandbox.scratch / "env/bin/python"
    if not python.exists():
        version = next(sandbox.cache.glob("bases/*/jaxlib*.whl")).name.split("-")[1]
        run(sys.executable, "-m", "venv", "env", cwd=sandbox.scratch)
        run(python, "-m", "pip", "install", f"jax=={version}", cwd=sandbox.scratch)
    number = edit_overlay(sandbox)
    seconds = sandbox.build("--overlay=overlay", "--install=env", "--output_path=loop")
    return seconds + run(python, "-Ic", PROGRAM.format(number), cwd=sandbox.scratch)


def measure(current: Sandbox) -> Figures:
    if not current.baseline:
        sys.exit("Name the commit to compare with in --baseline.")
    few, many = min(current.repeats, 3), 10 * current.repeats  # A short run is noisier.
    with current.another("baseline", current.baseline) as baseline:
        results = {
            "from an empty cache folder": current.compare(
                baseline, lambda one: one.build_from_nothing(*MISSION), few
            )
        }
        ours, theirs = megabytes(current), megabytes(baseline)
        results["the cache folder"] = {"MB": ours, "baseline": theirs, "ratio": ours / theirs}
        for name, step, repeats in (
            ("no change", lambda one: one.build(*MISSION), many),
            ("a Python edit in an overlay", after_an_edit, many),
            ("that edit, installed and run", installed_and_run, current.repeats),
            ("smoke", lambda one: one.build("smoke"), few),
        ):
            current.compare(baseline, step, 1)  # It may download, or start Bazel.
            results[name] = current.compare(baseline, step, repeats)
    return results


if __name__ == "__main__":
    main(__doc__, measure)
