"""Times jaxwright against the last step of JAX's own build, in one run.

    python benchmarks/rebuild.py [--repeats N] [--json FILE]

The baseline is `python -m build -w` on the staged trees, which is what upstream does after it has
compiled everything. The work is done on a copy of the checkout, with an empty cache folder.
"""

import hashlib
import itertools
import shutil
import sys
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

from common import Figures, Sandbox, main, run

CONFIGS = ("clang_local", "avx_posix", "cuda12")
SETUP_PY = """\
from setuptools import find_namespace_packages, setup
packages = find_namespace_packages(include=["jax*"])
setup(name="NAME", version="1", packages=packages, package_data={"": ["*"]})
"""


def times_faster(seconds: float, against: float) -> dict[str, float]:
    return {"seconds": seconds, "baseline": against, "times faster": against / seconds}


def baseline(wheel: Path, python: Path, tree: Path, edited: Path | None = None) -> float:
    shutil.rmtree(tree, ignore_errors=True)
    with zipfile.ZipFile(wheel) as archive:
        payload = [name for name in archive.namelist() if ".dist-info/" not in name]
        archive.extractall(tree, payload)
    if edited:
        shutil.copy(edited, tree / "jaxlib")
    (tree / "setup.py").write_text(SETUP_PY.replace("NAME", wheel.name.split("-")[0]))
    seconds = run(python, "-I", "-m", "build", "-n", "-w", cwd=tree)
    with zipfile.ZipFile(next(tree.glob("dist/*.whl"))) as built:
        if missing := set(payload) - set(built.namelist()):
            sys.exit(f"The baseline left out {sorted(missing)}.")
    return seconds


def jax_checkout(root: Path, jaxlib: Path) -> Path:
    """A Git tree of 5,000 files, a fifth of them C++, that passes for the release of `jaxlib`."""
    with zipfile.ZipFile(jaxlib) as wheel:
        version, lapack = (
            wheel.read(f"jaxlib/{name}.py").decode() for name in ("version", "lapack")
        )
    files = {
        ".bazelrc": "".join(f"common:{name} -k\n" for name in CONFIGS),
        ".bazelversion": "7.7.1",
        "jax/version.py": version,
        "jaxlib/lapack.py": lapack,
        "jaxlib/tools/BUILD.bazel": 'jax_wheel(name = "jaxlib_wheel")',
    }
    files |= {f"jax/{n % 40}/{n}.py": "pass\n" * 400 for n in range(4000)}
    files |= {
        f"jaxlib/{n}.h": f'#include "jaxlib/{n + 1}.h"\n' + "int x;\n" * 2000 for n in range(1000)
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    commit = version.partition("_git_hash: str = '")[2][:40]
    identity = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid")
    for command in ("init", "add .", "commit -m release", f"update-ref refs/replace/{commit} HEAD"):
        run("git", *identity, *command.split(), cwd=root)
    return root


def edit_loop(sandbox: Sandbox, overlay: Path, tools: Path) -> dict[str, float]:
    """From a Python edit to a program that has run on it."""
    scratch, numbers = sandbox.scratch, itertools.count()
    python, base = scratch / "env/bin/python", next(sandbox.cache.glob("bases/*/jaxlib*.whl"))
    run(sys.executable, "-m", "venv", "env", cwd=scratch)
    run(python, "-m", "pip", "install", f"jax=={base.name.split('-')[1]}", cwd=scratch)
    program = "import jax, jaxlib.edited; assert jaxlib.edited.n == {}; jax.numpy.ones(2).sum()"

    def ours() -> float:
        overlay.write_text(f"n = {(number := next(numbers))}")
        seconds = sandbox.build("--overlay=overlay", "--install=env", "--output_path=loop")
        return seconds + run(python, "-Ic", program.format(number), cwd=scratch)

    ours()
    seconds, tree = sandbox.median(ours), scratch / "tree"
    overlay.write_text("n = -1")
    against = baseline(base, tools, tree, overlay)
    reinstall = ("install", "--force-reinstall", "--no-deps", str(next(tree.glob("dist/*.whl"))))
    against += run(python, "-Im", "pip", *reinstall, cwd=scratch)
    against += run(python, "-Ic", program.format(-1), cwd=scratch)
    return times_faster(seconds, against)


def copy_and_hash(dist: Path) -> float:
    started = time.perf_counter()
    for wheel in dist.glob("*.whl"):
        with shutil.copyfile(wheel, dist.with_name("copy")).open("rb") as copy:
            hashlib.file_digest(copy, "sha256")
    return time.perf_counter() - started


def measure(sandbox: Sandbox) -> Figures:
    scratch, checkout, cache = sandbox.scratch, sandbox.checkout, sandbox.cache
    dist, median, numbers = scratch / "dist", sandbox.median, itertools.count()

    def build(*flags: str) -> float:
        return sandbox.build("--enable_cuda", "--build_gpu_plugin", *flags)

    def edit(file: Path, *flags: str) -> float:
        def cuda_wheels() -> set[tuple[Path, int]]:
            return {(path, path.stat().st_ctime_ns) for path in dist.glob("jax_cuda*")}

        before, jaxlib = cuda_wheels(), next(dist.glob("jaxlib*"))
        with file.open("a") as source:
            source.write(f"# edit {next(numbers)}\n")
        seconds = build(*flags)
        if cuda_wheels() != before or jaxlib.exists():
            sys.exit("An edit in jaxlib must change jaxlib, and neither of the other wheels.")
        return seconds

    build()
    python = next(cache.glob("tools/*/bin/python"))
    stock = {w.name: baseline(w, python, scratch / "tree") for w in cache.glob("bases/*/*.whl")}
    all_three = sum(stock.values())
    (jaxlib,) = (seconds for name, seconds in stock.items() if name.startswith("jaxlib"))

    overlay = scratch / "overlay/jaxlib/edited.py"
    overlay.parent.mkdir(parents=True)
    rows: dict[str, tuple[Callable[[], float], float]] = {
        "nothing changed": (build, all_three),
        "one Python file of our layer": (
            lambda: edit(checkout / "jaxlib/cache/__init__.py"),
            jaxlib,
        ),
        "one Python file of an overlay": (lambda: edit(overlay, "--overlay=overlay"), jaxlib),
        "all three repackaged": (
            lambda: build(f"--version_suffix=+n{next(numbers)}"),
            all_three,
        ),
    }
    results: Figures = {}
    for name, (step, against) in rows.items():
        seconds = median(step)
        results[name] = times_faster(seconds, against)
    results["copying and hashing the three"] = {"seconds": median(lambda: copy_and_hash(dist))}

    jax = jax_checkout(scratch / "jax", next(cache.glob("bases/*/jaxlib*.whl")))
    in_jax = f"--jax_source={jax}"
    build(in_jax)
    seconds = median(lambda: edit(jax / "jaxlib/lapack.py", in_jax))
    against = results["one Python file of an overlay"]["seconds"]
    results["one Python file of a checkout"] = times_faster(seconds, against)
    (jax / "jaxlib/7.h").write_text("changed")
    seconds, against = (
        median(lambda: build(in_jax, "--dry_run")),
        median(lambda: build("--dry_run")),
    )
    results["planning, 5,000 files"] = times_faster(seconds, against)
    for number in range(10_000):
        (file := scratch / f"large/jaxlib/many/{number % 100}/{number}.py").parent.mkdir(
            parents=True, exist_ok=True
        )
        file.write_text(f"n = {number}\n" * 50)
    build("--overlay=large")
    seconds = median(lambda: edit(file, "--overlay=large"))
    against = results["one Python file of an overlay"]["seconds"]
    results["one of an overlay's 10,000 files"] = times_faster(seconds, against)
    results["an edit, installed and run"] = edit_loop(sandbox, overlay, python)
    return results


if __name__ == "__main__":
    main(__doc__, measure)
