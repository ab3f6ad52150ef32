"""Times work on JAX's main branch with the nightly on disk, against the same with no checkout.

    python benchmarks/nightly.py [--repeats N] [--json FILE]

The checkout is generated: 5,000 files and 30,000 commits. Its nightly is the official jaxlib under
a new version and commit, in an index on disk.
"""

import itertools
import subprocess
import sys
from pathlib import Path

from common import Figures, Sandbox, in_turn, main, run
from rebuild import jax_checkout

COMMITS = 30_000
MAKE_INDEX = """\
import sys
from pathlib import Path
from nightly_index import NightlyIndex
folder, version, commit, *wheels = sys.argv[1:]
index = NightlyIndex(Path(folder, "files"))
index.add(version, commit, map(Path, wheels))
for name in ("jax", "jaxlib"):
    Path(folder, "simple", name).mkdir(parents=True)
    Path(folder, "simple", name, "index.html").write_bytes(index.page(name))
"""


def add_history(root: Path) -> None:
    """Each commit edits a file of the jax package, as most of JAX's do."""
    stream = "".join(
        f"commit refs/heads/main\ncommitter a <a@example.invalid> {1_700_000_000 + number} +0000\n"
        f"data 0\n{'from HEAD^0' + chr(10) if number == 0 else ''}"
        f"M 644 inline jax/{number % 40}/{number % 4000}.py\ndata {len(str(number))}\n{number}\n"
        for number in range(COMMITS)
    )
    run("git", "switch", "--detach", cwd=root)
    command = ["git", "fast-import", "--quiet", "--force"]
    subprocess.run(command, input=stream.encode(), cwd=root, check=True)
    run("git", "switch", "main", cwd=root)


def measure(sandbox: Sandbox) -> Figures:
    scratch, numbers = sandbox.scratch, itertools.count()
    sandbox.build()
    jaxlib = next(sandbox.cache.glob("bases/*/jaxlib*.whl"))
    python, release = next(sandbox.cache.glob("tools/*/bin/python")), jaxlib.name.split("-")[1]
    number = f"{release.rpartition('.')[0]}.9"
    jax = jax_checkout(scratch / "jax", jaxlib)
    (jax / "jax/version.py").write_text(f'_version = "{number}"\n')
    run("git", "-c", "user.name=a", "-c", "user.email=a@example.invalid", "commit", "-am.", cwd=jax)
    add_history(jax)

    commit = subprocess.check_output(["git", "rev-parse", "HEAD~20"], cwd=jax, text=True).strip()
    run(python, "-Im", "pip", "download", "--no-deps", f"jax=={release}", cwd=scratch)
    (scratch / "index").mkdir()
    search_path = (
        f"import sys; sys.path[:0] = {[str(sandbox.checkout / p) for p in ('src', 'tests')]}\n"
    )
    wheels = (jaxlib, *scratch.glob("jax-*.whl"))
    run(
        python,
        "-c",
        search_path + MAKE_INDEX,
        "index",
        f"{number}.dev20231115",
        commit,
        *wheels,
        cwd=scratch,
    )
    in_jax = (f"--jax_source={jax}", f"--nightly_index={(scratch / 'index/simple').as_uri()}")
    sandbox.build(*in_jax)
    if not list(scratch.glob("dist/jaxlib-*.dev20231115+*.whl")):
        sys.exit("The nightly was not chosen.")

    def edit(file: Path, *flags: str) -> float:
        file.parent.mkdir(parents=True, exist_ok=True)
        for _ in range(2):  # So that the timed build follows one of its own kind.
            with file.open("a") as source:
                source.write(f"# edit {next(numbers)}\n")
            seconds = sandbox.build(*flags)
        return seconds

    return {
        "a Python edit": in_turn(
            lambda: edit(jax / "jaxlib/lapack.py", *in_jax),
            lambda: edit(scratch / "overlay/jaxlib/a.py", "--overlay=overlay"),
            sandbox.repeats,
        ),
        "planning": in_turn(
            lambda: sandbox.build(*in_jax, "--dry_run"),
            lambda: sandbox.build("--dry_run"),
            sandbox.repeats,
        ),
    }


if __name__ == "__main__":
    main(__doc__, measure)
