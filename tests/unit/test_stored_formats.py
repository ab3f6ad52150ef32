"""Files that users hold must open whole for ever. The samples are never edited, only added to."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest
from packaging.version import Version

from fake_wheels import base_wheel
from jaxwright.bazel import workspace
from jaxwright.downloads import pins
from jaxwright.downloads.locks import Locks
from jaxwright.host.cache import is_complete, mark_complete
from jaxwright.host.context import Context
from jaxwright.pipeline import editable, manifest
from jaxwright.wheel import provenance
from jaxwright.wheel.info import WheelInfo
from tiny_projects import write

SAMPLES = Path(__file__).parent / "stored" / "schema-1"


def assert_nothing_lost(name, rewritten):
    def within(old, new):
        if isinstance(old, dict):
            return all(key in new and within(value, new[key]) for key, value in old.items())
        if isinstance(old, list):
            return len(old) == len(new) and all(map(within, old, new))
        return old == new

    stored = json.loads((SAMPLES / name).read_text())
    del stored["schema"]
    assert within(stored, json.loads(rewritten))


def test_locks():
    assert_nothing_lost(
        "jax-0.10.2.json", Locks.read([SAMPLES]).find_release(Version("0.10.2")).dumps()
    )
    assert_nothing_lost("conda-gcc.json", Locks.read([SAMPLES]).toolchain("gcc").dumps())


@pytest.mark.parametrize("is_writable", [True, False])
def test_the_first_releases_locks_are_migrated(tmp_path, monkeypatch, is_writable):
    old, new = tmp_path / "build/jaxwright/locks", tmp_path / "src/jaxwright/locks"
    for folder in (old, new):
        folder.mkdir(parents=True)
    sample = Locks.read([SAMPLES]).release(Version("0.10.2"))
    (old / "jax-0.10.1.json").write_text(sample.dumps().replace("0.10.2", "0.10.1"))
    (old / sample.file_name).write_text(sample.with_wheels(sample.wheels[1:]).dumps())
    (new / sample.file_name).write_text(sample.with_wheels(sample.wheels[:1]).dumps())
    shutil.copy(workspace.SOURCE / ".bazelversion", tmp_path)
    monkeypatch.setattr(workspace, "SOURCE", tmp_path)
    monkeypatch.setattr(workspace, "BUNDLED_LOCKS", new)
    monkeypatch.setattr(workspace.os, "access", lambda *_: is_writable)
    context = Context(cache=tmp_path / "cache")

    folders = workspace.Workspace.find(context).lock_folders
    locks = Locks.read([*pins.folders(context), *folders])
    assert len(locks.release(Version("0.10.1")).wheels) == len(sample.wheels)
    if is_writable:
        assert locks.release(Version("0.10.2")) == sample
        assert not old.exists()


def test_a_folder_is_complete_while_it_has_its_listed_files(tmp_path):
    (tmp_path / ".complete").touch()
    assert not is_complete(tmp_path / ".complete")
    mark_complete(tmp_path / "listed")
    assert is_complete(tmp_path / "listed")
    (tmp_path / ".complete").unlink()
    assert not is_complete(tmp_path / "listed")


def test_only_folders_that_changed_are_listed_again(tmp_path, monkeypatch):
    root = write(tmp_path / "tree", {"a/one": "", "b/two": "", "b/three": ""})
    mark_complete(marker := root / "listed")
    os.utime(marker, (later := time.time() + 60, later))
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(path[-1]) or listdir(path))
    assert is_complete(marker)
    assert not {"a", "b"} & set(listed)

    time.sleep(0.02)  # One tick of the file system's clock.
    copy = shutil.copytree(root, tmp_path / "copy", ignore=shutil.ignore_patterns("two"))
    assert not is_complete(copy / "listed")
    (root / "b/three").unlink()
    assert not is_complete(marker)


def test_an_editable_folders_state():
    files = editable.read_state(SAMPLES / "editable")
    assert files == json.loads((SAMPLES / "editable/.jaxwright/state.json").read_text())["files"]


@pytest.mark.parametrize("folder", [".", "release"])
def test_manifest(tmp_path, folder):
    manifest.write(tmp_path, manifest.read(SAMPLES / folder))
    assert_nothing_lost(
        f"{folder}/{manifest.FILE_NAME}", (tmp_path / manifest.FILE_NAME).read_text()
    )


@pytest.mark.parametrize("name", ["jaxwright.json", "patched/jaxwright.json"])
def test_a_wheels_record(tmp_path, name):
    record = {"jaxlib-0.10.2.dist-info/jaxwright.json": (SAMPLES / name).read_text()}
    wheel = WheelInfo.of(base_wheel(tmp_path, files=record))
    assert_nothing_lost(name, wheel.provenance.dumps())


def test_a_wheels_list_of_its_bases_files():
    name = provenance.BASE_FILES_NAME
    files = provenance.base_files_in((SAMPLES / name).read_text(), name)
    assert files == ["jaxlib/__init__.py", "jaxlib/version.py"]
