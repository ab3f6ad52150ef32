"""The entry format and the folder store, with no JAX."""

import collections
import errno
import os
import random
import shutil
import stat
import tempfile
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cache_package import FolderStore, entries, entry_files, entry_of, key_of
from jaxwright.checks.shipped_cache import shipped_module

ledger = shipped_module("_ledger")
journal = shipped_module("_journal")

SIZE = len(entries.encode(entry_of(0)))
DESCRIPTIONS = st.dictionaries(st.text(max_size=5), st.dictionaries(st.text(), st.text()))


def held(store, names):
    return [n for n in names if (store.area.entries / entries.file_name(key_of(n))).exists()]


def filled(folder, count, cap=None):
    store = FolderStore(folder, cap)
    for name in range(count):
        store.write(entry_of(name))
    return store


@given(st.text(), st.binary(), DESCRIPTIONS)
def test_any_entry_round_trips_under_a_safe_name(key, payload, description):
    entry = entries.Entry(entries.Label(key, 1.0, 2.0, description), payload)
    name = entries.file_name(key)
    assert entries.program_of(name) is not None
    assert len(name) < 200
    assert entries.decode(name, entries.encode(entry)) == entry


def test_every_cut_and_every_changed_byte_is_noticed():
    entry = entry_of(0, b"payload")
    name, data = entries.file_name(entry.label.key), entries.encode(entry)
    for at in range(len(data)):
        for spoilt in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :], data + b"\0"):
            with pytest.raises(entries.DamagedEntryError):
                entries.decode(name, spoilt)


def test_the_format_of_version_1_stays_as_it_is():
    data = entries.encode(entries.Entry(entries.Label("k", 1.0, 2.0, {}), b"code"))
    label = b'{"key":"k","written":1.0,"compile_seconds":2.0,"description":{}}'
    assert (data[:8], data[40:]) == (b"jaxlib\0\1", len(label).to_bytes(4) + label + b"code")


def test_an_entry_under_another_name_is_not_served(tmp_path):
    store = filled(tmp_path, 1)
    entry_files(tmp_path)[0].rename(store.area.entries / entries.file_name(key_of(1)))
    with pytest.raises(entries.DamagedEntryError, match="another name"):
        store.read(key_of(1))


def test_eviction_is_exactly_least_recently_used(tmp_path):
    cap, model, chance = 5 * SIZE, collections.OrderedDict(), random.Random(0)
    for _ in range(600):
        store = FolderStore(tmp_path, cap)  # As if each step were another process.
        name = chance.randrange(10)
        if chance.random() < 0.5:
            model[name] = entry_of(name, b"x" * chance.randrange(2000))
            store.write(model[name])
        else:
            assert store.read(key_of(name)) == model.get(name)
        if name in model:
            model.move_to_end(name)
        while sum(len(entries.encode(entry)) for entry in model.values()) > cap:
            model.popitem(last=False)
        assert held(store, range(10)) == sorted(model)


def test_a_full_cache_is_listed_once_in_a_turnover(tmp_path, monkeypatch):
    store, surveys, survey = filled(tmp_path, 50, 50 * SIZE), [], ledger.survey
    monkeypatch.setattr(ledger, "survey", lambda area: surveys.append(1) or survey(area))
    for name in range(50, 150):
        store.write(entry_of(name))
    assert len(surveys) == 2
    assert held(store, range(150)) == list(range(100, 150))


@pytest.mark.parametrize("file", ["ledger", "queue"])
@pytest.mark.parametrize("content", [None, b"", b"\xff" * 20, b"1 1 ../../../precious\n" * 9])
def test_lost_or_damaged_bookkeeping_is_made_again(tmp_path, file, content):
    store = filled(tmp_path / "cache", 6, 4 * SIZE)
    (precious := tmp_path / "precious").touch()
    os.utime(precious, ns=(1, 1))
    (store.area.path / file).unlink()
    if content is not None:
        (store.area.path / file).write_bytes(content)
    store.write(entry_of(6))
    assert held(store, range(7)) == [3, 4, 5, 6]
    assert precious.exists()


def test_entries_removed_by_hand_free_their_room(tmp_path):
    store = filled(tmp_path, 6, 4 * SIZE)
    shutil.rmtree(store.area.entries)
    for name in range(6, 10):
        store.write(entry_of(name))
    assert held(store, range(10)) == [6, 7, 8, 9]


def test_a_cap_counts_what_was_written_without_one(tmp_path):
    filled(tmp_path, 5)
    FolderStore(tmp_path, 4 * SIZE).write(entry_of(5))
    FolderStore(tmp_path).write(entry_of(6))
    (store := FolderStore(tmp_path, 4 * SIZE)).write(entry_of(7))
    assert held(store, range(8)) == [4, 5, 6, 7]


def test_an_entry_from_a_clock_far_ahead_does_not_stay_for_ever(tmp_path):
    store = filled(tmp_path, 2, 2 * SIZE)
    os.utime(store.area.entries / entries.file_name(key_of(1)), (2**32, 2**32))
    store.write(entry_of(2))
    assert held(store, range(3)) == [0, 2]


def test_an_entry_over_the_cap_evicts_nothing(tmp_path):
    store = filled(tmp_path, 2, 2 * SIZE)
    with pytest.raises(entries.EntryTooLargeError):
        store.write(entry_of(2, b"x" * 2 * SIZE))
    assert held(store, range(3)) == [0, 1]


def test_other_files_are_never_removed(tmp_path):
    store = filled(tmp_path, 1, SIZE)
    folders = (tmp_path, store.area.path, store.area.entries, store.area.path / "drafts")
    others = [folder / name for folder in folders for name in ("notes.entry", "a.draft", "x-cache")]
    for other in others:
        other.write_bytes(b"x" * 2 * SIZE)
        os.utime(other, (1, 1))
    filled(tmp_path, 5, SIZE)
    shipped_module("_upkeep").prune(tmp_path, max_bytes=0, damaged=True)
    assert not list(store.area.entries.glob("jit_f*"))
    assert all(other.exists() for other in others)


def test_a_failed_write_leaves_all_as_it_was(tmp_path, monkeypatch):
    def full(self, target):
        raise OSError(errno.ENOSPC, "No space left on device")

    store = filled(tmp_path, 2, 2 * SIZE)
    monkeypatch.setattr(Path, "replace", full)
    with pytest.raises(OSError, match="No space"):
        store.write(entry_of(2))
    assert held(store, range(3)) == [0, 1]
    assert not list(tmp_path.glob("*/drafts/*"))


def test_drafts_are_swept_only_when_abandoned(tmp_path):
    store = filled(tmp_path, 1)
    host = shipped_module("_files")._host()
    owners = {"alive": f"{host}-{os.getpid()}", "dead": f"{host}-999999999"}
    owners |= {"elsewhere": "00000000-999999999", "old": "00000000-1"}
    drafts = {k: store.area.path / f"drafts/{v}-{'0' * 16}.draft" for k, v in owners.items()}
    for draft in drafts.values():
        draft.touch()
    os.utime(drafts["old"], (1, 1))
    store.write(entry_of(1))
    assert [name for name, draft in drafts.items() if draft.exists()] == ["alive", "elsewhere"]


def test_a_held_lock_stops_no_read_and_no_write_for_ever(tmp_path, monkeypatch):
    store = filled(tmp_path, 1, 9 * SIZE)
    monkeypatch.setattr(ledger, "_PATIENCE_SECONDS", 0.01)
    with ledger.locked_ledger(store.area):
        assert store.read(key_of(0)) == entry_of(0)
        with pytest.raises(TimeoutError, match="ledger"):
            store.write(entry_of(1))


def test_a_file_system_without_locks_still_works(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "no locks here")

    monkeypatch.setattr("fcntl.flock", refuse)
    assert held(filled(tmp_path, 4, 2 * SIZE), range(4)) == [2, 3]


def test_threads_keep_the_cap(tmp_path):
    store = FolderStore(tmp_path, 10 * SIZE)

    def write(start):
        for name in range(start, start + 30):
            store.write(entry_of(name))

    threads = [threading.Thread(target=write, args=[100 * n]) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(entry_files(tmp_path)) == 10


@pytest.mark.parametrize(
    ("mode", "umask", "folders", "files", "entry"),
    [
        (0o700, 0o000, 0o700, 0o600, 0o600),
        (0o755, 0o077, 0o700, 0o600, 0o600),
        (0o755, 0o000, 0o755, 0o644, 0o644),
        (0o2770, 0o077, 0o2770, 0o660, 0o660),
        (0o1777, 0o022, 0o1777, 0o666, 0o644),
    ],
    ids=oct,
)
def test_files_are_as_open_as_the_folder_and_no_more(tmp_path, mode, umask, folders, files, entry):
    (folder := tmp_path / "shared").mkdir()
    folder.chmod(mode)
    previous = os.umask(umask)
    try:
        store = filled(folder, 1, SIZE)
        journal.Journal(store.area).record(journal.Event(0, "k", True, 0))
    finally:
        os.umask(previous)
    assert stat.S_IMODE(folder.stat().st_mode) == mode
    for path in folder.rglob("*"):
        expected = folders if path.is_dir() else entry if path.suffix == ".entry" else files
        assert oct(stat.S_IMODE(path.stat().st_mode)) == oct(expected), path


def test_a_link_in_place_of_the_journal_is_not_written_through(tmp_path):
    store = filled(tmp_path / "cache", 1)
    (precious := tmp_path / "precious").write_text("mine")
    (store.area.path / "journal").symlink_to(precious)
    journal.Journal(store.area).record(journal.Event(0, "k", True, 0))
    assert precious.read_text() == "mine"


def test_the_journal_stays_small_and_its_totals_whole(tmp_path):
    area = FolderStore(tmp_path).area
    for index in range(600):
        journal.Journal(area, cap=0).record(journal.Event(index, key_of(index), index % 3 > 0, 0.5))
    assert journal.Journal(area).totals() == (400, 200, 200, 200.0, 100.0)
    assert journal.Journal(area).events()[-1].time == 599
    assert sum(path.stat().st_size for path in area.path.glob("journal*")) < 17_000


@given(st.binary() | st.sampled_from([b"[]", b"7", b'{"time":"x","key":1,"hit":2,"seconds":3}']))
def test_a_torn_journal_line_costs_only_itself(junk):
    with tempfile.TemporaryDirectory() as folder:
        area, event = FolderStore(Path(folder)).area, journal.Event(1, "k", False, 0, "", "why", {})
        journal.Journal(area).record(event)
        with (area.path / "journal").open("ab") as file:
            file.write(b"\n" + junk)
        journal.Journal(area).record(event)
        assert journal.Journal(area).events() == [event, event]
