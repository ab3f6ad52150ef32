"""A copy of the checkout with an empty cache folder, for the benchmarks that build."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]

Figures = dict[str, dict[str, float]]


def run(*command: str | Path, cwd: Path) -> float:
    started = time.perf_counter()
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"{command} failed:\n{result.stdout}{result.stderr}")
    return time.perf_counter() - started


@dataclass(frozen=True)
class Sandbox:
    scratch: Path
    repeats: int

    @property
    def checkout(self) -> Path:
        return self.scratch / "checkout"

    @property
    def cache(self) -> Path:
        return self.scratch / "cache"

    def build(self, *flags: str) -> float:
        return run(sys.executable, self.checkout / "build/build.py", *flags, cwd=self.scratch)

    def median(self, step: Callable[[], float]) -> float:
        return statistics.median(step() for _ in range(self.repeats))


def main(description: str | None, measure: Callable[[Sandbox], Figures]) -> None:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        sandbox = Sandbox(Path(folder), args.repeats)
        ignored = shutil.ignore_patterns(".git", ".venv", ".jax_*", ".*.user", "bazel-*", "dist")
        shutil.copytree(REPOSITORY, sandbox.checkout, symlinks=True, ignore=ignored)
        os.environ["JAXWRIGHT_CACHE_DIR"] = str(sandbox.cache)
        try:
            results = measure(sandbox)
        finally:
            bazel = next(sandbox.cache.glob("toolchains/*/launcher/bazel"), None)
            run(bazel or shutil.which("bazel") or "bazelisk", "shutdown", cwd=sandbox.checkout)

    for name, figures in results.items():
        print(f"{name:<32}", "  ".join(f"{key} {value:.3g}" for key, value in figures.items()))
    if args.json:
        args.json.write_text(json.dumps(results, indent=2) + "\n")
