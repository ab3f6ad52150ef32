"""`jaxwright cache`, on folders made by hand."""

import json
import os
import time
import zlib

import pytest

from cache_package import FolderStore, entries, entry_files, entry_of, key_of
from jaxwright.checks.shipped_cache import damaged_entries, shipped_module
from jaxwright.cli import main

journal = shipped_module("_journal")

SIZE = len(entries.encode(entry_of(0)))


@pytest.fixture
def store(tmp_path):
    (tmp_path / "folder").mkdir()
    return FolderStore(tmp_path / "folder")


@pytest.fixture
def tool(store, capsys):
    """Runs a command both ways, and returns its JSON with its text under "text"."""

    def run(command, *flags, status=0):
        assert main(["cache", command, str(store.area.folder), "--json", *flags]) == status
        report = json.loads(capsys.readouterr().out)
        assert main(["cache", command, str(store.area.folder), *flags]) == status
        return report | {"text": capsys.readouterr().out}

    return run


def stock_entry(store, name, content):
    path = store.area.folder / f"{key_of(name)}-cache"
    path.write_bytes(content)
    return path


def miss(store, name, description=None, **reasons):
    event = journal.Event(100, key_of(name), False, 2.0, description=description, **reasons)
    journal.Journal(store.area).record(event)


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in folder.rglob("*")}


@pytest.mark.parametrize("command", [["stats"], ["verify"], ["explain"], ["prune", "--damaged"]])
def test_an_empty_folder_stays_empty(tool, store, command):
    assert tool(*command)["schema"] == 1
    assert not list(store.area.folder.iterdir())


def test_stats(tool, store):
    store.write(entry_of(0))
    stock_entry(store, 0, b"abc")
    miss(store, 0)
    miss(store, 1, unwritten="too quick")
    journal.Journal(store.area).record(journal.Event(0, key_of(0), True, 1.5))
    report = tool("stats")
    names = ("entries", "bytes", "stock_bytes", "hits", "misses", "writes", "seconds_saved")
    assert [report[name] for name in names] == [1, SIZE, 3, 1, 2, 1, 1.5]
    assert "1 (33%)" in report["text"]


def test_verify_finds_damage_in_both_formats_and_changes_nothing(tool, store):
    store.write(entry_of(0))
    store.write(entry_of(1))
    stock_entry(store, 0, zlib.compress(b"x" * 99))
    assert tool("verify")["sound"] == 3

    (ours := entry_files(store.area.folder)[0]).write_bytes(b"")
    bad = [ours, stock_entry(store, 1, zlib.compress(b"x" * 99)[:-3]), stock_entry(store, 2, b"no")]
    names = sorted(str(path.relative_to(store.area.folder)) for path in bad)
    before = snapshot(store.area.folder)
    assert sorted(item["file"] for item in tool("verify", status=1)["damaged"]) == names
    assert sorted(damaged_entries(store.area.folder)) == names
    assert snapshot(store.area.folder) == before

    assert tool("prune", "--damaged")["removed"] == 3
    assert tool("verify")["sound"] == 2


def test_prune_by_age_and_then_by_size(tool, store):
    for name in range(4):
        store.write(entry_of(name))
    old = stock_entry(store, 0, b"x")
    (note := old.with_name(f"{key_of(0)}-atime")).touch()
    for path in (old, note, store.area.entries / entries.file_name(key_of(3))):
        os.utime(path, (0, time.time() - 3 * 86_400))
    store.read(key_of(0))

    assert tool("prune", "--max_age=2d", "--dry_run")["removed"] == 2
    assert tool("prune", "--max_age=1w")["removed"] == 0
    assert tool("prune", "--max-age=2d")["removed"] == 2
    assert not note.exists()
    assert tool("prune", f"--max_size={2 * SIZE / 1000}kB")["kept_bytes"] == 2 * SIZE
    assert [name for name in range(4) if store.read(key_of(name))] == [0, 2]


def test_explain_compares_with_the_nearest_entry_that_was_there(tool, store):
    def parts(program, flag, options):
        rest = {"compile options": {"other debug options": options}}
        return {"computation": {"program": program}, "flags": {"--xla_a": flag}, **rest}

    store.write(entry_of("other program", description=parts("q", "2", "b")))
    store.write(entry_of("nearest", description=parts("p", "1", "a")))
    store.write(entry_of("later", description=parts("p", "2", "c"), written=200))
    miss(store, 0, parts("p", "2", "b"))
    report = tool("explain")
    assert report["misses"][0]["nearest"] == key_of("nearest")
    assert report["text"].splitlines()[1:] == ["    flags: --xla_a: 1 -> 2"]


def test_explain_tells_the_other_causes_apart(tool, store):
    miss(store, 0)
    miss(store, 0)
    miss(store, 1, unusable="torn", unwritten="too \x1b[2J quick")
    report = tool("explain")
    assert [found["cause"] for found in report["misses"]] == ["new", "removed", "unusable"]
    assert "not stored: too \\x1b[2J quick" in report["text"]
    assert tool("explain", "--last=1")["earlier_misses"] == 2
    assert tool("explain", "--program=jit_g")["misses"] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "required"),
        (["stats"], "name the cache folder"),
        (["stats", "missing"], "not a folder"),
        (["stats", "s3://user:secret@bucket"], "not a bucket"),
        (["prune", "."], "prune needs"),
        (["prune", ".", "--max_size=-1"], "not like 500MB"),
        (["prune", ".", "--max_age=30"], "not like 12h"),
        (["explain", ".", "--last=0"], "above 0"),
    ],
)
def test_a_wrong_request(capsys, monkeypatch, arguments, message):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    assert main(["cache", *arguments]) == 2
    error = capsys.readouterr().err
    assert message in error
    assert "secret" not in error
