"""The journal, and its place outside the cache folder."""

import os
import stat
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cache_package import journal, key_of, shipped_module

notes = shipped_module("_notes")

HIT = journal.Event(1, "k", True, 0)
ODD_LINES = [
    b"[]",
    b"7",
    b'{"time":"x","key":1,"hit":2,"seconds":3}',
    b'{"time":1e99,"key":"k","hit":false,"seconds":3}',
    b"soon pruned " + key_of(0)[-16:].encode(),
]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "folder").mkdir()
    return tmp_path / "folder"


def events_of(folder):
    return list(journal.Journal(folder).events())


def test_the_journal_is_private_and_outside_the_folder(folder, tmp_path):
    journal.Journal(folder).record(HIT)
    assert list(folder.iterdir()) == []
    (file,) = tmp_path.glob("xdg/jaxlib/folders-v1/*/journal")
    assert stat.S_IMODE(file.parent.stat().st_mode) == 0o700


@pytest.mark.processes
def test_notes_follow_a_folder_that_moves_and_not_its_name(folder, tmp_path):
    if subprocess.check_output(["stat", "--format=%W", folder]).strip() == b"0":
        pytest.skip("this file system keeps no time of birth")
    journal.Journal(folder).record(HIT)
    moved = folder.rename(tmp_path / "moved")
    folder.mkdir()
    (link := tmp_path / "link").symlink_to(moved)
    assert [events_of(path) for path in (moved, link, folder)] == [[HIT], [HIT], []]


def test_where_folders_have_no_time_of_birth_notes_go_by_the_path(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(notes, "_statx", lambda: None)
    journal.Journal(folder).record(HIT)
    (link := tmp_path / "link").symlink_to(folder)
    assert [events_of(path) for path in (folder, link, tmp_path)] == [[HIT], [HIT], []]


def test_a_user_with_no_home_has_no_journal_and_no_error(folder, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)
    journal.Journal(folder).record(HIT)
    assert (events_of(folder), journal.Journal(folder).totals().hits) == ([], 0)


def test_notes_on_folders_long_unused_do_not_pile_up(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(notes, "_MOST_FOLDERS", 10)
    for index in range(25):
        journal.Journal(folder).record(HIT)
        (other := tmp_path / str(index)).mkdir()
        journal.Journal(other).record(HIT)
        for path in (place := notes.notes_of(other), place / "journal"):
            os.utime(path, (index, index))
    assert len(list(place.parent.iterdir())) <= 10
    assert [len(events_of(path)) for path in (folder, tmp_path / "0", other)] == [25, 0, 1]


def test_the_journals_stay_small_and_the_totals_whole(folder, monkeypatch):
    monkeypatch.setattr(journal, "_LIMIT_BYTES", 8000)
    for index in range(600):
        journal.Journal(folder).record(journal.Event(index, key_of(index), index % 3 > 0, 0.5))
        journal.Journal(folder).record_removals([f"{key_of(index)}-cache"], "evicted")
    assert journal.Journal(folder).totals() == (400, 200, 200, 200.0, 100.0)
    assert events_of(folder)[-1].time == 599
    assert journal.Journal(folder).removals([key_of(599)])[key_of(599)][0].reason == "evicted"
    assert max(path.stat().st_size for path in notes.notes_of(folder).iterdir()) < 8500


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.binary() | st.sampled_from(ODD_LINES))
def test_a_torn_line_costs_only_itself(folder, junk):
    event, book = journal.Event(1, "k", False, 0, "", "why", {}), journal.Journal(folder)
    for name in ("journal", "removals"):
        (notes.make_notes_of(folder) / name).write_bytes(junk)
    book.record(event)
    book.record_removals([f"{key_of(0)}-cache"], "pruned")
    assert events_of(folder) == [event]
    assert [removal.reason for removal in book.removals([key_of(0)])[key_of(0)]] == ["pruned"]
