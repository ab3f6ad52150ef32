"""Times `smoke` and `doctor` against what a user would do by hand, in one run.

    python benchmarks/checks.py WHEELS [--repeats N] [--json FILE]

WHEELS is a folder that holds the three wheels, built for this Python. The baseline of `doctor` is
one jit in a new process, and on the CPU also the `doctor` of the latest release.
That of `smoke` is the same after `python -m venv` and `pip install`.
Every package is downloaded before the timing starts: about 3 GB, with NVIDIA's libraries.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from common import in_turn

JAXWRIGHT = (sys.executable, Path(__file__).resolve().parents[1] / "build/build.py")
LATEST_RELEASE = "b0d48ee"
ONE_JIT = ("-I", "-c", "import jax; jax.jit(lambda x: x + 1)(1)")


def run(*command: str | Path) -> None:
    env = {**os.environ, "JAX_PLATFORMS": "cpu"}
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"{command} failed:\n{result.stdout}{result.stderr}")


def seconds_of(step: Callable[[], None]) -> float:
    started = time.perf_counter()
    step()
    return time.perf_counter() - started


def compare(
    step: Callable[[], None], baseline: Callable[[], None], repeats: int
) -> dict[str, float]:
    return in_turn(lambda: seconds_of(step), lambda: seconds_of(baseline), repeats)


def measure(dist: Path, scratch: Path, repeats: int) -> Iterator[tuple[str, dict[str, float]]]:
    wheels = sorted(dist.glob("*.whl"))
    (jaxlib,), (kernels,) = dist.glob("jaxlib-*.whl"), dist.glob("jax_cuda*_plugin-*.whl")
    jax = "jax==" + jaxlib.name.split("-")[1].partition("+")[0]
    downloads, python = scratch / "downloads", scratch / "env/bin/python"
    with_cuda = f"{kernels}[with-cuda]"
    others = [wheel for wheel in wheels if wheel != kernels]
    run(sys.executable, "-Im", "pip", "download", "-d", downloads, jax, *others, with_cuda)

    def install(*wanted: str | Path) -> None:
        run(sys.executable, "-m", "venv", "--clear", scratch / "env")
        run(python, "-Im", "pip", "install", "--no-index", "-f", downloads, jax, *wanted)

    def one_jit() -> None:
        run(python, *ONE_JIT)

    def by_hand() -> None:
        install(*wheels)
        one_jit()

    def smoke() -> None:
        run(*JAXWRIGHT, "smoke", dist, "--device=cpu")

    def doctor() -> None:
        run(*JAXWRIGHT, "doctor", f"--python={python}")

    smoke()
    yield "smoke, three wheels", compare(smoke, by_hand, repeats)
    install(jaxlib)
    yield "doctor, CPU", compare(doctor, one_jit, repeats)
    earlier = scratch / "earlier"
    run("git", "clone", "--quiet", "--no-checkout", JAXWRIGHT[1].parents[1], earlier)
    run("git", "-C", earlier, "checkout", "--quiet", LATEST_RELEASE)

    def earlier_doctor() -> None:
        run(sys.executable, earlier / "build/build.py", "doctor", f"--python={python}")

    earlier_doctor()
    yield "doctor, CPU, by release", compare(doctor, earlier_doctor, 3 * repeats)
    install(*others, with_cuda)
    yield "doctor, CUDA", compare(doctor, one_jit, repeats)
    for bytecode in list(scratch.glob("env/lib/**/__pycache__")):
        shutil.rmtree(bytecode)
    yield "doctor, CUDA, no bytecode", compare(doctor, one_jit, 1)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("wheels", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()

    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, row in measure(args.wheels.resolve(), Path(scratch), args.repeats):
            results[name] = row
            print(f"{name:<28}", *(f"{key} {value:.3g} " for key, value in row.items()), flush=True)
    if args.json:
        args.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
