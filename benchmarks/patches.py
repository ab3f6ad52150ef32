"""Times a changed patch against a changed overlay, and an index's 200th release against its first.

    python benchmarks/patches.py [--repeats N] [--baseline COMMIT] [--json FILE]

The two sides take turns, on the official wheels. Releases are made with --nosmoke, since the smoke
test costs the same for each and would hide a difference. The 199 earlier releases are the first
one's files, linked under other versions. A first release with --nolayer is timed against one with
the layer, by the commit that --baseline names or else by this checkout.
"""

import difflib
import itertools
import shutil
import zipfile
from pathlib import Path

from common import Figures, Sandbox, in_turn, main

EARLIER = 199
_edits = itertools.count()


def new_edit(sandbox: Sandbox, path: str) -> None:
    """Write one change to `path` both as fix.patch and as the folder overlay."""
    wheel = next(sandbox.cache.glob(f"bases/*/{path.partition('/')[0]}-*.whl"))
    before = zipfile.Path(wheel, path).read_text().splitlines(keepends=True)
    after = [*before[:20], f"# edit {next(_edits)}\n", *before[20:]]
    diff = difflib.unified_diff(before, after, f"a/{path}", f"b/{path}")
    (sandbox.scratch / "fix.patch").write_text("".join(diff))
    shutil.rmtree(sandbox.scratch / "overlay", ignore_errors=True)
    (file := sandbox.scratch / "overlay" / path).parent.mkdir(parents=True)
    file.write_text("".join(after))


def rebuilds(sandbox: Sandbox, path: str) -> dict[str, float]:
    def rebuild(flag: str) -> float:
        new_edit(sandbox, path)
        sandbox.build(flag)  # So that the timed build follows one of its own kind.
        new_edit(sandbox, path)
        return sandbox.build(flag)

    return in_turn(
        lambda: rebuild("--patch=fix.patch"), lambda: rebuild("--overlay=overlay"), sandbox.repeats
    )


def fill(index: Path) -> None:
    (first,) = (index / "releases").iterdir()
    for number in range(2, EARLIER + 1):
        version = first.name.replace("+1.", f"+{number}.")
        (folder := first.with_name(version)).mkdir()
        for file in first.iterdir():
            if file.name == "release.json":
                (folder / file.name).write_text(file.read_text().replace(first.name, version))
            else:
                (folder / file.name.replace(first.name, version)).hardlink_to(file)


def releases(sandbox: Sandbox) -> dict[str, float]:
    def release(index: str) -> float:
        new_edit(sandbox, "jax/_src/api.py")
        return sandbox.build("release", "--nosmoke", "--patch=fix.patch", f"--index={index}")

    def first() -> float:
        shutil.rmtree(sandbox.scratch / "empty", ignore_errors=True)
        return release("empty")

    release("full")
    fill(sandbox.scratch / "full")
    return in_turn(lambda: release("full"), first, sandbox.repeats)


def from_nothing(sandbox: Sandbox) -> dict[str, float]:
    """Release one patch to jax from an empty cache folder, with --nolayer and without."""
    new_edit(sandbox, "jax/_src/api.py")
    flags = "release", "--nosmoke", f"--patch={sandbox.scratch / 'fix.patch'}"
    with sandbox.another("new") as new, sandbox.another("baseline", sandbox.baseline) as old:
        return in_turn(
            lambda: new.build_from_nothing(*flags, "--nolayer"),
            lambda: old.build_from_nothing(*flags),
            min(sandbox.repeats, 3),
        )


def measure(sandbox: Sandbox) -> Figures:
    sandbox.build("--wheels=jaxlib,jax")
    return {
        "a changed patch to jaxlib": rebuilds(sandbox, "jaxlib/xla_client.py"),
        "a changed patch to jax": rebuilds(sandbox, "jax/_src/api.py"),
        "a first release with --nolayer": from_nothing(sandbox),
        "the 200th release": releases(sandbox),
    }


if __name__ == "__main__":
    main(__doc__, measure)
