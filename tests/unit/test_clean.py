"""Which items `clean` takes to be unused. tests/integration has it on a real cache folder."""

import hashlib
import os
import subprocess
import sys
import time

import pytest

from jaxwright import api
from jaxwright.bazel.workspace import BUNDLED_LOCKS
from jaxwright.cli import main
from jaxwright.downloads.locks import Locks
from jaxwright.host.cache import in_use
from manual import REPOSITORY

GCC = f"toolchains/{Locks.read([BUNDLED_LOCKS]).toolchain('gcc').folder_name}"
OLD_GCC = "toolchains/gcc-12.1-0123456789ab"
LIVE, ORPHAN = "bazel/" + "a" * 32, "bazel/" + "b" * 32
USERS = ["notes.txt", "bases/mine", "toolchains/clang", "tools/mine.py", "logs/mine.log", "x/y"]
USERS += ["scratch-analysis/mine", "fetch-datasets/mine"]
# These have names that we give too.
USERS += ["projects/202611011200/results.csv", "sources/202611011200/a.c", "uv/archive-v0/a/b.py"]
USERS += ["toolchains/llvm-0123456789ab/clang", "bases/0123456789abcdef/a.whl", "locks/jax-1.json"]
USERS += ["checks/tmp12345678/a", "patched/0123456789ab", "placeholders/zlib/zlib.h"]
BASE = f"bases/{hashlib.sha256(b'a wheel').hexdigest()[:16]}"


@pytest.fixture
def cache(tmp_path):
    root = tmp_path / "cache"
    (tmp_path / "checkout").mkdir()
    files = {
        f"{LIVE}/DO_NOT_BUILD_HERE": str(tmp_path / "checkout"),
        f"{ORPHAN}/DO_NOT_BUILD_HERE": str(tmp_path / "gone"),
        f"{ORPHAN}/execroot/out": "x" * 300_000,
        **{f"{name}/external/jaxwright_request": "" for name in (LIVE, ORPHAN)},
        **{f"{name}/.complete": '{"schema": 1, "folders": {}}' for name in (GCC, OLD_GCC)},
        f"{BASE}/jax.whl": "a wheel",
        "scratch-jaxwright-abcd1234/file": "",
        **dict.fromkeys(USERS, "mine"),
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / ORPHAN / "execroot/link").symlink_to(tmp_path / "checkout")
    (tmp_path / "checkout/source").touch()
    (root / ORPHAN / "execroot").chmod(0o555)
    return root


def removed(cache, **flags):
    items = api.clean(**flags)
    assert all(item.path.exists() == (flags.get("dry_run") or not item.removed) for item in items)
    assert all((cache / name).read_text() == "mine" for name in USERS)
    assert (cache.parent / "checkout/source").exists()
    return {item.path.relative_to(cache).as_posix() for item in items if item.removed}


@pytest.mark.parametrize("dry_run", [False, True])
def test_what_is_unused_goes(cache, dry_run):
    assert removed(cache, dry_run=dry_run) == {
        *(ORPHAN, OLD_GCC, BASE, "scratch-jaxwright-abcd1234")
    }


def test_a_pinned_toolchain_goes_after_a_month_unless_a_checkout_is_configured_with_it(cache):
    os.utime(cache / GCC, (0, time.time() - 31 * 24 * 3600))
    assert GCC in removed(cache, dry_run=True)
    rc = cache.parent / "checkout/.jax_configure.bazelrc"
    rc.write_text(f"build --cxx={cache / GCC} --other={cache / OLD_GCC}")
    assert not {GCC, OLD_GCC} & removed(cache)


def test_all_leaves_only_what_we_did_not_make(cache):
    assert {LIVE, GCC} < removed(cache, all=True)
    assert {str(p.relative_to(cache)) for p in cache.rglob("*") if p.is_file()} == set(USERS)


def test_bazels_shared_files_stay_if_another_workspace_uses_them(cache):
    for name in ("bazel/install", "disk-cache/cas"):
        (cache / name).mkdir(parents=True)
    assert {"bazel/install", "disk-cache/cas"} < removed(cache, all=True, dry_run=True)
    (cache / "bazel" / ("c" * 32)).mkdir()
    assert not {"bazel/install", "disk-cache/cas", "bazel/" + "c" * 32} & removed(cache, all=True)


def test_an_unfinished_download_goes_from_a_folder_that_a_run_of_ours_made(tmp_path):
    with in_use(tmp_path / "cache"):
        for name in (OLD_GCC, "projects/202611011200"):
            (tmp_path / "cache" / name).mkdir(parents=True)
    assert [item.path for item in api.clean(all=True)] == [tmp_path / "cache" / OLD_GCC]
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["projects"]


def test_during_a_build_only_a_deleted_checkouts_files_go(cache):
    with in_use(cache):
        assert removed(cache, all=True) == {ORPHAN}


def test_a_linked_folder_is_not_entered(cache, tmp_path):
    (cache / "toolchains").rename(tmp_path / "shared")
    (cache / "toolchains").symlink_to(tmp_path / "shared")
    assert not {GCC, OLD_GCC} & removed(cache, all=True)


def test_sizes_are_shown_by_kind(cache, capsys):
    assert main(["clean", "--dry_run"]) == 0
    sizes, _, others = capsys.readouterr().out.partition("Nothing shows that jaxwright made")
    assert "projects/202611011200\n" in others
    rows = {line.split("  ")[1]: line.split()[-4:] for line in sizes.splitlines()[2:]}
    assert rows["Bazel's output"] == ["0.3", "MB", "0.3", "MB"]
    assert {"toolchains", "bases", "scratch", "total"} < rows.keys()


def test_with_no_cache_folder_none_is_made(tmp_path):
    assert api.clean(all=True) == []
    assert list(tmp_path.iterdir()) == []


@pytest.mark.processes
def test_it_needs_no_package(cache):
    command = [sys.executable, "-BIS", REPOSITORY / "build/build.py", "clean", "--dry_run"]
    assert "toolchains" in subprocess.run(command, capture_output=True, text=True).stdout
