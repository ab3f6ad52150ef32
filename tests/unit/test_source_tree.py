"""Which files of a project are copied, and what the copy knows of Git."""

import os

import pytest

from jaxwright.errors import UsageError
from jaxwright.kernels import testing
from jaxwright.kernels.source_tree import SourceTree
from jaxwright.wheel.archive import Member, write_wheel
from tiny_projects import commit, git, write

pytestmark = pytest.mark.processes


def empty(*names):
    return dict.fromkeys(names, "")


def names_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() or path.is_symlink())
    return sorted(str(p.relative_to(folder)) for p in paths if ".git" not in p.parts)


def state_of(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_copy_has_what_git_tracks_or_does_not_ignore(tmp_path):
    root = write(tmp_path / "mono", {".gitignore": ".env\n*.so\n", **empty("core.h", "p/gone.c")})
    write(root, empty("p/setup.py", "p/vendored.so", "p/dist/CMakeCache.txt"))
    commit(root, "v1.0")
    git(root, "add", "--force", "p/vendored.so")
    write(root, {".git/info/exclude": "token\n", "../.config/git/ignore": "mine\n"})
    write(root, empty("p/.env", "p/old.so", "p/token", "p/mine", "p/new é.c", "p/out/a.whl"))
    write(root, empty("p/env/pyvenv.cfg", "p/env/lib/a.py", "p/__pycache__/a.pyc"))
    (root / "p/gone.c").unlink()
    before = state_of(root)

    copy = SourceTree.read(root / "p", [root / "p/out"]).copy_to(tmp_path / "copy")
    assert copy == tmp_path / "copy/p"
    assert names_in(copy) == ["dist/CMakeCache.txt", "new é.c", "setup.py", "vendored.so"]
    assert (copy / "../core.h").exists()
    assert git(copy, "describe", "--tags", "--dirty") == "v1.0-dirty\n"
    assert "vendored.so" in git(copy, "ls-files")
    commit(copy.parent, "v2.0")
    assert state_of(root) == before


@pytest.mark.parametrize("kind", ["worktree", "shallow", "submodule"])
def test_every_kind_of_checkout_keeps_its_history(kind, tmp_path):
    first = commit(write(tmp_path / "first", {".gitignore": ".env\n", "a.c": ""}), "v1.0")
    commit(write(first, {"a.c": "int a;"}), "v1.1")
    outer = commit(write(tmp_path / "outer", empty("setup.py")), "v7")
    if kind == "worktree":
        git(first, "worktree", "add", folder := tmp_path / "p")
    elif kind == "shallow":
        git(tmp_path, "clone", "--depth=1", first.as_uri(), folder := tmp_path / "p")
    else:
        git(outer, "-c", "protocol.file.allow=always", "submodule", "add", first, "p")
        folder = outer / "p"
    write(folder, empty(".env"))
    copy = SourceTree.read(folder, []).copy_to(tmp_path / "copy")
    assert names_in(copy) == [".gitignore", "a.c"]
    assert git(copy, "describe", "--tags", "--dirty") == "v1.1\n"
    assert git(copy, "rev-parse", "--show-toplevel") == f"{copy}\n"
    if kind == "submodule":
        copy = SourceTree.read(outer, []).copy_to(tmp_path / "whole")
        assert names_in(copy) == [".gitmodules", "p/.gitignore", "p/a.c", "setup.py"]
        assert git(copy / "p", "describe", "--tags") == "v1.1\n"


def test_a_folder_that_its_repository_does_not_hold_is_copied_alone(tmp_path):
    home = commit(write(tmp_path / "home", {".gitignore": "downloads\n.env\n", "other": ""}))
    for name, expected in (("downloads/p", [".env", "setup.py"]), ("new", ["setup.py"])):
        tree = SourceTree.read(write(home / name, empty("setup.py", ".env")), [])
        assert (list(tree.files), tree.repositories) == (expected, ())
    for marker in ("sdist/p/PKG-INFO", "uv/.git"):
        folder = write(home, empty(marker)) / marker.partition("/")[0] / "p"
        assert ".env" in SourceTree.read(write(folder, empty(".env")), []).files


def test_links_stay_inside_the_copy(tmp_path):
    folder = write(tmp_path / "p", empty("include/a.h", "libold.so"))
    outside = write(tmp_path / "outside", empty("b.h"))
    links = {"relative": "include", "absolute": folder / "include", "out": outside}
    links |= {"loop": "loop", "bazel-out": outside, "../outside/back": outside}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    copy = SourceTree.read(folder, []).copy_to(tmp_path / "copy")
    assert names_in(copy) == ["absolute", "include/a.h", "libold.so", "loop", "out/b.h", "relative"]
    assert (copy / "absolute").resolve() == (copy / "relative").resolve() == copy / "include"
    assert (copy / "libold.so").stat().st_mtime < (copy / "include/a.h").stat().st_mtime - 1e6


def test_links_and_absent_submodules_do_not_make_a_version_dirty(tmp_path):
    inner = commit(write(tmp_path / "inner", empty("b.h")))
    folder = commit(write(tmp_path / "p", empty("a.h")))
    git(folder, "-c", "protocol.file.allow=always", "submodule", "add", inner, "sub")
    links = {"one": "./a.h", "two": "one", "absolute": folder / "a.h", "out": "../inner/b.h"}
    for name, target in {**links, "broken": "/none"}.items():
        os.symlink(target, folder / name)  # noqa: PTH211 (A Path would drop the dot.)
    git(commit(folder, "v1"), "submodule", "deinit", "sub")
    copy = SourceTree.read(folder, []).copy_to(tmp_path / "copy")
    assert git(copy, "describe", "--tags", "--dirty") == "v1\n"


def test_without_gits_answer_nothing_is_guessed(tmp_path, monkeypatch):
    folder = commit(write(tmp_path / "p", empty("setup.py")))
    monkeypatch.setenv("GIT_DIR", os.devnull)  # As in a hook.
    assert SourceTree.read(folder, []).files == ("setup.py",)
    (folder / ".git/index").write_text("damaged")
    with pytest.raises(UsageError, match="Git cannot read the repository"):
        SourceTree.read(folder, [])
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UsageError, match="only Git can say"):
        SourceTree.read(folder, [])


def test_tests_cannot_import_the_sources_of_the_wheel(tmp_path):
    names = ("tiny/__init__.py", "space/a.py", "single.py", "tiny-1.dist-info/METADATA")
    write_wheel(
        wheel := tmp_path / "tiny-1-py3-none-any.whl",
        [Member.from_bytes(name, b"") for name in names],
        "tiny-1.dist-info",
    )
    kept = empty("cpp/tiny/a.cc", "tests/tiny/__init__.py", "tests/run.py")
    shipped = empty("src/python/tiny/__init__.py", "../lib/space/a.py", "py/single.py")
    project = write(tmp_path / "copy/tiny", {**kept, **shipped, "__init__.py": ""})
    testing.remove_shipped(tmp_path / "copy", project, wheel)
    assert names_in(tmp_path / "copy") == sorted(f"tiny/{n}" for n in (*kept, "__init__.py"))
