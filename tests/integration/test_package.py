"""jaxwright as an installed package."""

import json
import os
import sys
from pathlib import Path

import pytest

from fake_wheels import contents_of
from harness import (
    CUDA,
    REPOSITORY,
    Environment,
    hashes_in,
    one_error,
    pinned_bazel,
    run,
    wheels_in,
)


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_works_in_an_empty_folder(second_checkout, jax, dist, tmp_path, source):
    root = second_checkout.root
    if source == "wheel":
        # Through an sdist, and from a checkout that a build has left its files in.
        second_checkout.run("--configure_only")
        run(sys.executable, "-Im", "build", f"--outdir={tmp_path}", root)
        requirement = wheels_in(tmp_path)["jaxwright"]
        assert all(name.startswith("jaxwright") for name in contents_of(requirement))
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for command in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
            run("git", *command, cwd=root)
        requirement = f"git+{root.as_uri()}"
    user = Environment.create(tmp_path / "env", requirement)
    before = files_in(user.site_packages)
    (empty := tmp_path / "empty").mkdir()

    try:
        run(user.root / "bin/jaxwright", *CUDA, cwd=empty)
        (jax.root / ".bazelrc.user").write_text("build --config=mkl_open_source_only")
        assert "jaxlib: source" in run(user.root / "bin/jaxwright", cwd=jax.root)
    finally:
        for workspace in Path(os.environ["JAXWRIGHT_CACHE_DIR"]).glob("workspaces/*"):
            run(pinned_bazel(), "shutdown", cwd=workspace)
    assert hashes_in(empty / "dist") == hashes_in(dist)
    assert list(empty.iterdir()) == [empty / "dist"]

    run(user.root / "bin/jaxwright", "lock", "0.10.1", cwd=empty)
    assert "release 0.10.1" in run(
        user.root / "bin/jaxwright", "--base_version=0.10.1", "--dry_run", cwd=empty
    )
    assert files_in(user.site_packages) == before


def test_lock_finds_the_hashes_that_we_pin(second_checkout):
    name = "src/jaxwright/locks/jax-0.10.2.json"
    (second_checkout.root / name).unlink()
    second_checkout.run("lock", "0.10.2")
    found, pinned = (json.loads((r / name).read_text()) for r in (second_checkout.root, REPOSITORY))
    assert found.pop("wheels").items() >= pinned.pop("wheels").items()
    assert found == pinned
    assert "has no JAX 0.10.99" in one_error(second_checkout.run("lock", "0.10.99", status=2))
