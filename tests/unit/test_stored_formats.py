"""Files that users hold must open whole for ever. The samples are never edited, only added to."""

import json
from pathlib import Path

import pytest
from packaging.version import Version

from fake_wheels import base_wheel
from jaxwright.delivery import editable, manifest
from jaxwright.downloads.locks import Locks
from jaxwright.wheel.info import WheelInfo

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


def test_an_editable_folders_state():
    files = editable.read_state(SAMPLES / "editable")
    assert files == json.loads((SAMPLES / "editable/.jaxwright/state.json").read_text())["files"]


@pytest.mark.parametrize("folder", [".", "release"])
def test_manifest(tmp_path, folder):
    manifest.write(tmp_path, manifest.read(SAMPLES / folder))
    assert_nothing_lost(
        f"{folder}/{manifest.FILE_NAME}", (tmp_path / manifest.FILE_NAME).read_text()
    )


def test_a_wheels_record(tmp_path):
    record = {"jaxlib-0.10.2.dist-info/jaxwright.json": (SAMPLES / "jaxwright.json").read_text()}
    wheel = WheelInfo.of(base_wheel(tmp_path, files=record))
    assert_nothing_lost("jaxwright.json", wheel.provenance.dumps())
