"""An overlay on another base than the one that it was written for."""

import json
import os
from pathlib import Path

import pytest

import pinned_releases
from fake_wheels import contents_of
from jaxwright import api
from jaxwright.host.files import write_if_changed

pytestmark = pytest.mark.processes

OLD = "".join(f"n{number} = {number}\n" for number in range(20))
NEW = OLD.replace("n3 = 3", "n3 = 'upstream'")
RECORD = Path("mine/.jaxwright-overlay.json")
RELEASES = {
    "1.0": {"jax/a.py": OLD, "jax/b.py": OLD, "jax/gone.py": OLD},
    "2.0": {"jax/a.py": NEW, "jax/b.py": NEW, "jax/added.py": NEW},
}


@pytest.fixture
def build(workspace):
    for version, files in RELEASES.items():
        pinned_releases.pin(version, files)

    def run(version, files=(), **flags):
        for name, text in dict(files).items():
            write_if_changed(Path("mine", name), text)
        return api.build(wheels="jax", overlay="mine", base_version=version, **flags)

    return run


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_the_change_is_merged_onto_another_base(build, line_end):
    mine = {"jax/a.py": (OLD + "mine = 1\n").replace("\n", line_end), "jax/own.py": ""}
    assert "taken to be for JAX 1.0" in build("1.0", mine).notes[-1]
    record = RECORD.read_text()
    assert not build("1.0").notes
    result = build("2.0")
    assert contents_of(result.wheels[0].path)["jax/a.py"].decode() == NEW + "mine = 1\n"
    assert result.notes[0].endswith("merged into this base's files: jax/a.py.")
    assert RECORD.read_text() == record


def test_every_file_that_cannot_be_merged_is_named(build):
    conflict = OLD.replace("n3 = 3", "n3 = 'mine'")
    names = ["jax/a.py", "jax/added.py", "jax/b.py", "jax/gone.py"]
    (good,) = build("1.0", dict.fromkeys(names, conflict)).wheels
    with pytest.raises(api.UsageError) as raised:
        build("2.0")
    lines = raised.value.message.splitlines()[1:]
    assert [line.split()[0] for line in lines] == [str(Path("mine", n).absolute()) for n in names]
    assert good.path.exists()


def test_a_file_that_is_added_later_is_for_the_base_of_that_day(build):
    build("1.0", {"jax/a.py": OLD + "mine = 1\n"})
    build("2.0", {"jax/b.py": NEW + "mine = 1\n"})
    files = json.loads(RECORD.read_text())["files"]
    assert {name: one["base"] for name, one in files.items()} == {
        "jax/a.py": "1.0",
        "jax/b.py": "2.0",
    }


def test_a_dry_run_writes_no_record(build):
    build("1.0", {"jax/a.py": OLD})
    RECORD.unlink()
    assert "taken to be for JAX 1.0" in build("1.0", dry_run=True).notes[0]
    assert not RECORD.exists()


def test_a_read_only_overlay_needs_a_named_base(build, monkeypatch):
    access = os.access
    monkeypatch.setattr(
        os,
        "access",
        lambda path, how: access(path, how) and not (how == os.W_OK and str(path).endswith("mine")),
    )
    build("1.0", {"jax/a.py": OLD})
    assert not RECORD.exists()
    monkeypatch.setattr("jaxwright.jax_wheels.changes.default_version", lambda _: "1.0")
    with pytest.raises(api.UsageError, match="read-only"):
        build(None)


@pytest.mark.parametrize("text", ["<<<<<<< ours", '{"schema": 1, "files": {"jax/a.py": 1}}'])
def test_a_damaged_record_is_named(build, text):
    with pytest.raises(api.UsageError, match=r"overlay\.json is damaged"):
        build("1.0", {"jax/a.py": OLD, RECORD.name: text})
