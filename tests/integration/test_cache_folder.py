"""A cache folder of these tests' own, which they damage. They run in order, and `clean` is last."""

import os
import shutil
import signal
import subprocess
import time

import filelock
import pytest

import small_bases
from harness import Checkout, hashes_in, run, stop_after, wheels_in


def clean(checkout, *flags):
    return Checkout(checkout.root).run("clean", *flags)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("own")


@pytest.fixture(scope="module")
def cache(folder):
    return folder / "cache"


@pytest.fixture(scope="module")
def own(small_set, folder, cache):
    """A checkout whose first build was killed twice."""
    checkout = Checkout.copy_to(folder / "checkout")
    checkout.flags = ("--wheels=jax-cuda-pjrt",)  # It needs no compiler.
    with pytest.MonkeyPatch.context() as patch:
        for name, value in small_bases.pin(checkout, small_set).items():
            patch.setenv(name, value)
        patch.setenv("JAXWRIGHT_CACHE_DIR", str(cache))
        command = checkout.command(f"--output_path={folder / 'dist'}", "--verbose")
        # Killed alone, the driver leaves children that are still writing when the next run starts.
        stop_after(command, "--require-hashes", signal.SIGKILL, whole_group=False)
        stop_after(command, "pip_worker.py download", signal.SIGKILL, whole_group=True)
        run(*command)
        yield checkout
        clean(checkout, "--all")


def test_kills_during_set_up_and_downloads_are_mended(own, folder, small_dist):
    assert hashes_in(folder / "dist").items() < hashes_in(small_dist).items()


@pytest.mark.thorough
def test_what_is_damaged_is_fetched_again(own, cache, folder):
    before = hashes_in(folder / "dist")
    os.truncate(next(cache.glob("bases/*/*.whl")), 1000)
    shutil.rmtree(next(cache.glob("tools/python*/lib/*/site-packages/zlib_ng")))
    own.shut_down()
    next(cache.glob("toolchains/bazel-*/lib/jvm/bin/java")).unlink()
    output = own.run()
    for step in ("Setting up the build tools", "Downloading jax_cuda12_pjrt", "Installing bazel"):
        assert step in output
    assert hashes_in(folder / "dist") == before


@pytest.mark.thorough
def test_conda_forges_bazel_outlives_its_file_dates(own, cache, folder):
    before, too_soon = hashes_in(folder / "dist"), time.time() + 8 * 365 * 24 * 3600
    own.shut_down()
    for path in cache.glob("toolchains/bazel-*/share/bazel/install/**/*"):
        if path.is_file():
            os.utime(path, (too_soon, too_soon))
    assert "corrupt installation" in own.bazel("info", status=36)
    own.run()
    assert hashes_in(folder / "dist") == before


def test_clean_leaves_what_a_running_build_could_use(own, cache, folder):
    before = set(cache.glob("*/*"))
    with filelock.FileLock(folder / "dist/.jaxwright.lock"):  # The build has to wait for this.
        build = subprocess.Popen(own.command(), cwd=folder, stdout=subprocess.PIPE, text=True)
        assert any("Waiting for another" in line for line in build.stdout)
        assert "A build is running" in clean(own, "--all")
        assert set(cache.glob("*/*")) >= before
    assert "nothing to reinstall" in build.communicate()[0]


def test_clean(own, cache, folder):
    server = f"/proc/{own.bazel('info', 'server_pid').split()[-1]}/cmdline"
    assert "--max_idle_secs=2700" in run("cat", server)
    mine = [cache / "mine.txt", cache / "toolchains/mine.txt", cache / "bazel/mine/notes"]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    before = sorted(cache.glob("*/*"))
    assert "Would stop 1 Bazel server." in clean(own, "--all", "--dry_run")
    assert sorted(cache.glob("*/*")) == before

    assert "Stopped 1 Bazel server." in clean(
        own,
    )
    assert b"bazel" not in subprocess.run(["cat", server], capture_output=True).stdout
    assert not list(cache.glob("tools/scratch-*"))  # The killed run's.
    assert "Downloading" not in (output := own.run("--configure_only"))
    assert "Installing" not in output

    moved = Checkout(own.root.rename(folder / "moved"))
    try:
        clean(
            moved,
        )
        assert not list(cache.glob("bazel/*/execroot"))
        assert list(cache.glob("toolchains/bazel-*/bin"))
        clean(moved, "--all")
    finally:
        moved.root.rename(own.root)
    assert sorted(path for path in cache.rglob("*") if path.is_file()) == sorted(mine)
    assert wheels_in(folder / "dist")
