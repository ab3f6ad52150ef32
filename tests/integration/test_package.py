"""jaxwright as an installed package."""

import json
import shlex
import sys

import pytest

from fake_wheels import contents_of
from harness import (
    CUDA,
    REPOSITORY,
    UNSHARE,
    Checkout,
    Environment,
    hashes_in,
    one_error,
    run,
    wheels_in,
)
from jaxwright import __version__
from jaxwright.downloads import uv
from jaxwright.host.context import Context


def shut_down_copies(store):
    for workspace in store.glob("workspaces/*"):
        Checkout(workspace).shut_down()


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*.*") if path.suffix != ".pyc"}


@pytest.mark.parametrize(
    ("source", "wheels"),
    [
        ("wheel", ["--wheels=jaxlib,jax-cuda-pjrt"]),
        pytest.param("git", CUDA, marks=pytest.mark.thorough),
    ],
)
def test_it_works_in_an_empty_folder(
    second_checkout, jax, dist, stock_jax, store, tmp_path, source, wheels
):
    root = second_checkout.root
    if source == "wheel":
        # Through an sdist, and from a checkout that a build has left its files in.
        second_checkout.run("--configure_only")
        (tmp_path / "execroot").mkdir()
        for name in ("src", "jaxlib", "jax_plugins"):
            (tmp_path / "execroot" / name).symlink_to(root / name)
        (root / "bazel-elsewhere").symlink_to(tmp_path / "execroot")
        options = ("--installer=uv", f"--outdir={tmp_path}")
        run(sys.executable, "-Im", "build", *options, root, env=uv.variables(Context()))
        requirement = wheels_in(tmp_path)["jaxwright"]
        assert all(name.startswith("jaxwright") for name in contents_of(requirement))
        assert "jaxwright/_workspace/jax_plugins/cuda/kernels/axpy.cu" in contents_of(requirement)
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for command in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
            run("git", *command, cwd=root)
        requirement = f"git+{root.as_uri()}"
    user = Environment.create(stock_jax, requirement)
    assert run(user.root / "bin/jaxwright", "--version") == f"jaxwright {__version__}\n"
    before = files_in(user.site_packages)
    (empty := tmp_path / "empty").mkdir()

    try:
        run(user.root / "bin/jaxwright", *wheels, cwd=empty)
        (jax.root / ".bazelrc.user").write_text("build --config=debug")
        assert "jaxlib: source" in run(user.root / "bin/jaxwright", cwd=jax.root)
    finally:
        shut_down_copies(store)
    assert hashes_in(empty / "dist").items() <= hashes_in(dist).items()
    assert list(empty.iterdir()) == [empty / "dist"]

    run(user.root / "bin/jaxwright", "lock", "0.12.1", cwd=empty)
    (lock,) = (empty / "jaxwright-locks").iterdir()
    lock.with_name("jax-0.12.0.json").write_text(lock.read_text().replace("0.12.1", "0.12.0"))
    flags = ("--base_version=0.12.0", "--python_version=3.12", "--dry_run")
    assert "release 0.12.0" in run(user.root / "bin/jaxwright", *flags, cwd=empty)
    assert files_in(user.site_packages) == before


@pytest.mark.thorough
def test_a_checkout_that_is_read_only_and_a_user_with_no_name(small, small_dist, store, tmp_path):
    root = Checkout.copy_to(tmp_path / "read only").root
    command = shlex.join(Checkout(root, small.flags).command(f"--output_path={tmp_path / 'out'}"))
    script = f"""
        mount --bind -o ro "$0" "$0"
        unshare --map-user=54321 --map-group=54321 env -u HOME -u USER -u LOGNAME {command}
    """
    try:
        run(*UNSHARE, "--mount", "sh", "-ec", script, root)
    finally:
        shut_down_copies(store)
    assert hashes_in(tmp_path / "out").items() < hashes_in(small_dist).items()


def test_lock_finds_the_hashes_that_we_pin(second_checkout):
    name = "src/jaxwright/locks/jax-0.12.1.json"
    (second_checkout.root / name).unlink()
    second_checkout.run("lock", "0.12.1")
    found, pinned = (json.loads((r / name).read_text()) for r in (second_checkout.root, REPOSITORY))
    assert found.pop("wheels").items() >= pinned.pop("wheels").items()
    assert found == pinned
    assert "has no JAX 0.10.99" in one_error(second_checkout.run("lock", "0.10.99", status=2))
