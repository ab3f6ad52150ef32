"""A copy of the checkout with an empty cache folder, for the benchmarks that build."""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]

_NOT_COPIED = shutil.ignore_patterns(
    *(".git", ".venv", ".*_cache", ".jax_*", ".*.user", "bazel-*", "dist", "inputs")
)

Figures = dict[str, dict[str, float]]


def run(*command: str | Path, cwd: Path, cache: Path | None = None) -> float:
    started = time.perf_counter()
    env = os.environ | ({"JAXWRIGHT_CACHE_DIR": str(cache)} if cache else {})
    env["JAXWRIGHT_NIGHTLY_INDEX"] = ""  # A benchmark that wants one serves its own.
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"{command} failed:\n{result.stdout}{result.stderr}")
    return time.perf_counter() - started


def processor_seconds() -> float:
    """Of the children that have ended. A Bazel server is not one of them."""
    return os.times().children_user + os.times().children_system


def in_turn(
    step: Callable[[], float], baseline: Callable[[], float], repeats: int
) -> dict[str, float]:
    """The two take turns, so that a machine whose speed drifts treats them alike."""
    pairs = [(step(), baseline()) for _ in range(repeats)]
    seconds, against = map(statistics.median, zip(*pairs, strict=True))
    return {"seconds": seconds, "baseline": against, "ratio": seconds / against}


@contextlib.contextmanager
def peak_python_memory(scratch: Path) -> Iterator[list[float]]:
    """Samples the high-water mark, in MB, of each Python process that runs from `scratch`.

    Actions are children of the Bazel server, so our own resource usage would not count them.
    """
    peaks, done = [0.0], threading.Event()

    def sample() -> None:
        while not done.wait(0.02):
            for process in Path("/proc").glob("[0-9]*"):
                with contextlib.suppress(OSError, IndexError):
                    program = (process / "cmdline").read_bytes().partition(b"\0")[0]
                    if program.startswith(bytes(scratch)) and program.endswith(b"python"):
                        kilobytes = (process / "status").read_text().split("VmHWM:")[1].split()[0]
                        peaks[0] = max(peaks[0], int(kilobytes) * 1024 / 1e6)

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield peaks
    finally:
        done.set()
        thread.join()


@dataclass(frozen=True)
class Sandbox:
    scratch: Path
    repeats: int
    baseline: str | None = None  # The commit to compare with.

    @property
    def checkout(self) -> Path:
        return self.scratch / "checkout"

    @property
    def cache(self) -> Path:
        return self.scratch / "cache"

    def build(self, *flags: str) -> float:
        launcher = self.checkout / "build/build.py"
        return run(sys.executable, launcher, *flags, cwd=self.scratch, cache=self.cache)

    def build_from_nothing(self, *flags: str) -> float:
        """The server's idle work and the disk's late writes must not slow the next run."""
        if self.cache.exists():
            self.shut_down()
            run("chmod", "-R", "u+w", self.cache, cwd=self.scratch)
            shutil.rmtree(self.cache)
            shutil.rmtree(self.scratch / "dist")
        os.sync()
        seconds = self.build(*flags)
        self.shut_down()
        os.sync()
        return seconds

    def shut_down(self) -> None:
        if (self.checkout / ".jax_configure.bazelrc").exists():
            self.bazel("shutdown")

    def bazel(self, *arguments: str) -> None:
        version = (self.checkout / ".bazelversion").read_text().strip()
        pinned = next(self.cache.glob(f"toolchains/bazel-{version}-*/launcher/bazel"), None)
        run(pinned or shutil.which("bazel") or "bazelisk", *arguments, cwd=self.checkout)

    @contextlib.contextmanager
    def another(self, name: str, commit: str | None = None) -> Iterator["Sandbox"]:
        """Yields one with a cache folder of its own, at that commit or as this checkout is."""
        other = Sandbox(self.scratch / name, self.repeats)
        if commit:
            run("git", "clone", "--no-checkout", REPOSITORY, other.checkout, cwd=self.scratch)
            run("git", "checkout", commit, cwd=other.checkout)
        else:
            shutil.copytree(REPOSITORY, other.checkout, symlinks=True, ignore=_NOT_COPIED)
        try:
            yield other
        finally:
            other.shut_down()

    def compare(
        self, other: "Sandbox", step: Callable[["Sandbox"], float], repeats: int
    ) -> dict[str, float]:
        return in_turn(lambda: step(self), lambda: step(other), repeats)

    def median(self, step: Callable[[], float]) -> float:
        return statistics.median(step() for _ in range(self.repeats))


def main(description: str | None, measure: Callable[[Sandbox], Figures]) -> None:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--baseline", metavar="COMMIT")
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        sandbox = Sandbox(Path(folder), args.repeats, args.baseline)
        shutil.copytree(REPOSITORY, sandbox.checkout, symlinks=True, ignore=_NOT_COPIED)
        try:
            results = measure(sandbox)
        finally:
            sandbox.shut_down()

    for name, figures in results.items():
        print(f"{name:<32}", "  ".join(f"{key} {value:.3g}" for key, value in figures.items()))
    if args.json:
        args.json.write_text(json.dumps(results, indent=2) + "\n")
