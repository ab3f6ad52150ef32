"""The entry format and the folder store, with no JAX."""

import collections
import contextlib
import errno
import hashlib
import os
import random
import shutil
import stat
import threading
import zlib
from pathlib import Path

import filelock
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cache_package import (
    FolderStore,
    entries,
    entry_files,
    entry_of,
    key_of,
    names,
    path_of,
    shipped_module,
)

ledger = shipped_module("_ledger")
listing = shipped_module("_listing")
notes_of = shipped_module("_notes").notes_of

SIZE = len(entries.encode(entry_of(0)))
TEXT = st.text("ab.-_ /\\\n\0é\ud800", max_size=5)
KEYS = TEXT | st.builds(lambda text, n: key_of(0, text * n), TEXT, st.sampled_from([1, 37, 200]))


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "folder"


@pytest.fixture(params=["unnamed drafts", "named drafts"])
def each_file_system(request, monkeypatch):
    if request.param == "named drafts":
        monkeypatch.delattr(os, "O_TMPFILE")


@pytest.fixture
def surveys(monkeypatch):
    made, survey = [], listing.survey
    monkeypatch.setattr(listing, "survey", lambda folder: made.append(1) or survey(folder))
    return made


def held(store, wanted):
    return [name for name in wanted if path_of(store.path, name).exists()]


def files_in(folder):
    return sorted(path.name for path in folder.iterdir())


def filled(folder, count, cap=None):
    store = FolderStore(folder, cap)
    for name in range(count):
        store.write(entry_of(name))
    return store


@given(KEYS, st.binary(), st.dictionaries(TEXT, st.dictionaries(TEXT, TEXT)))
def test_any_entry_round_trips_under_a_safe_name(key, payload, description):
    entry = entries.Entry(entries.Label(key, 1.0, 2.0, description), payload)
    name = names.entry_name(key)
    assert names.parse(name) is not None
    assert len(name.encode()) <= 255
    assert entries.decode(name, entries.encode(entry)) == entry
    assert Path(names.entry_name(key)).parent == Path()


@pytest.mark.usefixtures("each_file_system")
def test_with_no_cap_each_program_leaves_one_file_named_as_jax_names_it(folder):
    store, programs = FolderStore(folder), ["jit_f", "jit_größe", "jit_" + "x" * 180]
    for program in programs * 2:
        store.write(entry_of(0, program=program))
        assert store.read(key_of(0, program)) == entry_of(0, program=program)
    assert files_in(folder) == sorted(f"{key_of(0, program)}-cache" for program in programs)


def test_with_a_cap_the_other_files_are_those_of_stock_jax(folder):
    store = filled(folder, 5, 2 * SIZE)
    own = [f"{key_of(name)}-{suffix}" for name in (3, 4) for suffix in ("atime", "cache")]
    assert files_in(folder) == sorted([".lockfile", *own])

    def used(name):
        return int.from_bytes((folder / f"{key_of(name)}-atime").read_bytes(), "little")

    assert used(3) < used(4)
    store.read(key_of(3))
    assert used(3) > used(4)


def test_every_cut_and_every_changed_byte_is_noticed():
    entry = entry_of(0, b"payload")
    name, data = names.entry_name(entry.label.key), entries.encode(entry)
    for at in range(len(data)):
        for spoilt in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :], data + b"\0"):
            with pytest.raises(entries.DamagedEntryError):
                entries.decode(name, spoilt)


def test_version_1_is_still_read_and_version_2_stays_as_it_is():
    entry = entries.Entry(entries.Label("k", 1.0, 2.0, {}), b"code")
    label = b'{"key":"k","written":1.0,"compile_seconds":2.0,"description":{}}'
    rest = len(label).to_bytes(4) + label + b"code"
    old = b"jaxlib\0\1" + hashlib.sha256(rest).digest() + rest
    assert entries.decode(names.entry_name("k"), old) == entry
    data, label = entries.encode(entry._replace(outline=b"ops")), label[:-1] + b',"outline":3}'
    assert (data[:8], data[40:]) == (b"jaxlib\0\2", len(label).to_bytes(4) + label + b"opscode")


def test_an_entry_under_another_name_is_not_served(folder):
    store = filled(folder, 1)
    path_of(folder, 0).rename(path_of(folder, 1))
    with pytest.raises(entries.DamagedEntryError, match="another name"):
        store.read(key_of(1))


def test_eviction_is_exactly_least_recently_used_whoever_else_is_at_the_folder(folder):
    cap, model, chance = 5 * SIZE, collections.OrderedDict(), random.Random(0)
    for _ in range(900):
        store = FolderStore(folder, cap)  # As if each step were another process.
        name = chance.randrange(10)
        action = chance.choices(["write", "read", "write with no cap", "trim"], [5, 4, 1, 1])[0]
        if action == "read":
            assert store.read(key_of(name)) == model.get(name)
        elif action == "trim":
            path_of(folder, name).unlink(missing_ok=True)
            model.pop(name, None)
        else:
            model[name] = entry_of(name, b"x" * chance.randrange(2000))
            (store if action == "write" else FolderStore(folder)).write(model[name])
        if name in model:
            model.move_to_end(name)
        while action == "write" and sum(map(len, map(entries.encode, model.values()))) > cap:
            model.popitem(last=False)
        assert held(store, range(10)) == sorted(model)


@pytest.mark.usefixtures("each_file_system")
def test_a_full_cache_is_listed_once_in_a_turnover_also_across_processes(folder, surveys):
    filled(folder, 50, 50 * SIZE)
    surveys.clear()
    for name in range(50, 150):
        (store := FolderStore(folder, 50 * SIZE)).write(entry_of(name))
        store.read(key_of(name))
    assert len(surveys) == 2
    assert held(store, range(150)) == list(range(100, 150))


def test_a_user_with_no_home_keeps_the_cap_as_cheaply(folder, surveys, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert held(filled(folder, 30, 10 * SIZE), range(30)) == list(range(20, 30))
    assert len(surveys) == 3


JUNK = st.lists(
    st.binary(max_size=24)
    | st.sampled_from(
        [b"1 1 ../precious", b"1 1 notes-cache", f"1 1 ../{key_of(0)}-cache".encode()]
    )
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(st.sampled_from([".lockfile", "queue"]), st.none() | JUNK.map(b"\n".join))
def test_lost_or_damaged_bookkeeping_is_made_again(tmp_path, folder, file, content):
    shutil.rmtree(folder, ignore_errors=True)
    store = filled(folder, 6, 4 * SIZE)
    others = [tmp_path / "precious", path_of(tmp_path, 0), folder / "notes-cache"]
    for other in others:
        other.touch()
        os.utime(other, ns=(1, 1))
    store.write(entry_of(5))
    path = (notes_of(folder) if file == "queue" else folder) / file
    if content is None:
        path.unlink()
    else:
        path.write_bytes(content)
    store.write(entry_of(6))
    assert held(store, range(7)) == [3, 4, 5, 6]
    assert all(other.exists() for other in others)


@pytest.mark.parametrize("pattern", ["*-cache", "*", "the folder"])
def test_entries_removed_by_hand_free_their_room_and_leave_no_litter(folder, pattern):
    store = filled(folder, 6, 4 * SIZE)
    if pattern == "the folder":
        shutil.rmtree(folder)
    for path in folder.glob(pattern):
        path.unlink()
    for name in range(6, 10):
        store.write(entry_of(name))
    assert held(store, range(10)) == [6, 7, 8, 9]
    assert len(files_in(folder)) == 9


def test_a_copied_folder_keeps_its_order_and_so_does_one_copied_into_another(folder, tmp_path):
    filled(folder, 4, 4 * SIZE).read(key_of(0))
    store = FolderStore(shutil.copytree(folder, tmp_path / "copy"), 4 * SIZE)
    store.write(entry_of(4))
    assert held(store, range(5)) == [0, 2, 3, 4]
    shutil.copytree(store.path, folder, dirs_exist_ok=True)
    (store := FolderStore(folder, 4 * SIZE)).write(entry_of(5))
    assert held(store, range(6)) == [0, 3, 4, 5]


def test_stock_jax_entries_share_the_cap_and_their_hits_count(folder):
    store = filled(folder, 1, 3 * SIZE)
    for name, used in ("idle", 2), ("hit", 1):
        path_of(folder, name).write_bytes(zlib.compress(b"x").ljust(SIZE))
        (atime := folder / f"{key_of(name)}-atime").touch()
        for path in (path_of(folder, name), atime):
            os.utime(path, (used, used))
    store.write(entry_of(0))
    atime.touch()  # As stock JAX does at a hit.
    store.write(entry_of(1))
    assert held(store, ["idle", "hit", 0, 1]) == ["hit", 0, 1]
    assert not (folder / f"{key_of('idle')}-atime").exists()


def test_an_entry_from_a_clock_far_ahead_does_not_stay_for_ever(folder):
    store = filled(folder, 2, 2 * SIZE)
    os.utime(path_of(folder, 1), (2**32, 2**32))
    store.write(entry_of(2))
    assert held(store, range(3)) == [0, 2]


def test_an_entry_over_the_cap_evicts_nothing(folder):
    store = filled(folder, 2, 2 * SIZE)
    with pytest.raises(entries.EntryTooLargeError):
        store.write(entry_of(2, b"x" * 2 * SIZE))
    assert held(store, range(3)) == [0, 1]


def test_other_files_are_never_removed(folder):
    places = [folder / name for name in ("", "jaxlib-v1/entries", "jaxlib-v1/drafts")]
    files = ("notes.entry", "a.draft", "x-cache", "x-atime", "xla_gpu_kernel_cache_file")
    others = [place / name for place in places for name in files]
    others += [path_of(folder, "a folder") / "file", path_of(folder / "inner", 0)]
    for other in others:
        other.parent.mkdir(parents=True, exist_ok=True)
        other.write_bytes(b"x" * 2 * SIZE)
        os.utime(other, (1, 1))
    store = filled(folder, 5, SIZE)
    assert held(store, range(5)) == [4]
    shipped_module("_upkeep").prune(folder, max_bytes=0, damaged=True)
    assert held(store, range(5)) == []
    assert all(other.exists() for other in others)


@pytest.mark.usefixtures("each_file_system")
@pytest.mark.parametrize("name", [1, 2], ids=["replacing", "new"])
def test_a_failed_write_leaves_all_as_it_was(folder, monkeypatch, name):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    store = filled(folder, 2, 2 * SIZE)
    before = files_in(folder)
    monkeypatch.setattr(Path, "replace", full)
    monkeypatch.setattr(os, "link", full)
    with pytest.raises(OSError, match="No space"):
        store.write(entry_of(name, b"other"))
    assert files_in(folder) == before
    assert store.read(key_of(1)) == entry_of(1)


def test_a_draft_is_not_seen_in_the_folder(folder):
    with FolderStore(folder).folder.draft(b"data") as publish:
        assert files_in(folder) == []
        publish("file")
    assert (folder / "file").read_bytes() == b"data"


@pytest.mark.parametrize("cap", [None, 9 * SIZE])
def test_named_drafts_are_swept_only_when_abandoned(folder, monkeypatch, cap):
    monkeypatch.delattr(os, "O_TMPFILE")
    filled(folder, 1)
    host = shipped_module("_files")._host()
    owners = {"alive": f"{host}-{os.getpid()}", "dead": f"{host}-999999999"}
    owners |= {"elsewhere": "00000000-999999999", "old": "00000000-1"}
    drafts = {k: folder / f".{v}-{'0' * 16}.draft" for k, v in owners.items()}
    for draft in drafts.values():
        draft.touch()
    os.utime(drafts["old"], (1, 1))
    filled(folder, 1, cap)
    assert [name for name, draft in drafts.items() if draft.exists()] == ["alive", "elsewhere"]


def test_a_held_lock_stops_no_read_and_no_write_for_ever(folder, monkeypatch):
    store = filled(folder, 1, 9 * SIZE)
    monkeypatch.setattr(ledger, "_PATIENCE_SECONDS", 0.01)
    with filelock.FileLock(folder / ".lockfile"):  # As stock JAX holds it.
        assert store.read(key_of(0)) == entry_of(0)
        with pytest.raises(TimeoutError, match="lockfile"):
            store.write(entry_of(1))
        with pytest.raises(TimeoutError, match="lockfile"):
            shipped_module("_upkeep").prune(folder, max_bytes=0)
    assert held(store, range(2)) == [0]


def test_a_file_system_without_locks_still_works(folder, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "no locks here")

    monkeypatch.setattr("fcntl.flock", refuse)
    assert held(filled(folder, 4, 2 * SIZE), range(4)) == [2, 3]


def test_threads_keep_the_cap(folder):
    store = FolderStore(folder, 10 * SIZE)

    def write(start):
        for name in range(start, start + 30):
            store.write(entry_of(name))

    threads = [threading.Thread(target=write, args=[100 * n]) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(entry_files(folder)) == 10


@pytest.mark.usefixtures("each_file_system")
@pytest.mark.parametrize(
    ("mode", "umask", "files", "entry"),
    [
        (0o700, 0o022, 0o644, 0o644),
        (0o755, 0o077, 0o600, 0o600),
        (0o755, 0o000, 0o644, 0o644),
        (0o2770, 0o077, 0o660, 0o600),
        (0o775, 0o077, 0o660, 0o600),
        (0o775, 0o027, 0o660, 0o660),
        (0o777, 0o027, 0o666, 0o660),
        (0o1777, 0o022, 0o666, 0o644),
    ],
    ids=oct,
)
def test_only_those_who_may_write_to_the_folder_may_write_to_its_files(
    folder, mode, umask, files, entry
):
    folder.mkdir()
    folder.chmod(mode)
    previous = os.umask(umask)
    try:
        filled(folder, 1, SIZE)
    finally:
        os.umask(previous)
    assert stat.S_IMODE(folder.stat().st_mode) == mode
    modes = [oct(stat.S_IMODE((folder / name).stat().st_mode)) for name in files_in(folder)]
    assert modes == [oct(files), oct(files), oct(entry)]


@pytest.mark.parametrize("name", [".lockfile", f"{key_of(0)}-atime", f"{key_of(0)}-cache"])
def test_a_link_in_place_of_a_file_is_not_written_through(folder, tmp_path, name):
    folder.mkdir()
    (precious := tmp_path / "precious").write_text("mine")
    (folder / name).symlink_to(precious)
    with contextlib.suppress(OSError):
        filled(folder, 1, SIZE)
    assert precious.read_text() == "mine"
