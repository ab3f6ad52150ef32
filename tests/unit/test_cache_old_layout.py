"""A folder of layout 1, as its code wrote it, with made-up payloads. Never edit the sample."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from cache_package import FolderStore, entries, entry_files, entry_of, journal, shipped_module

SAMPLE = Path(__file__).parent / "stored/cache-1"
SIZE = len(entries.encode(entry_of(0, b"")))


@pytest.fixture
def folder(tmp_path):
    copy = shutil.copytree(SAMPLE, tmp_path / "folder")
    for age, path in enumerate(old_entries(copy), 1):  # Git keeps no times.
        os.utime(path, (0, time.time() - age * 86_400))
    return copy


@pytest.fixture
def tool(folder, capsys):
    def run(command, *flags):
        shipped_module("_command").main([command, str(folder), "--json", *flags], "cache")
        return json.loads(capsys.readouterr().out)

    return run


def old_entries(folder):
    return sorted(folder.glob("jaxlib-v1/entries/*"))


def test_stats_adds_what_happens_now_to_the_old_totals(tool, folder):
    wanted = ("entries", "bytes", "stock_entries", "hits", "misses", "writes", "seconds_saved")
    assert [tool("stats")[name] for name in wanted] == [3, 1029, 0, 2, 4, 3, 3.0]
    FolderStore(folder).write(entry_of(0, b""))
    journal.Journal(folder).record(journal.Event(0, "k", True, 1.0))
    assert [tool("stats")[name] for name in wanted] == [4, 1029 + SIZE, 0, 3, 4, 3, 4.0]


def test_explain(tool):
    misses = tool("explain", "--last=9")["misses"]
    assert [(miss["program"], miss["cause"]) for miss in misses] == [
        ("jit_step", "new"),
        ("jit_größe", "new"),
        ("jit_step", "changed"),
        ("jit_norm", "new"),
    ]
    flag = {"part": "flags", "item": "--xla_cpu_enable_fast_math", "was": "0", "now": "1"}
    assert misses[2]["differences"] == [flag]
    assert "min_compile_time_secs" in misses[3]["not_written"]


def test_verify_and_a_dry_run_move_nothing(tool, folder):
    assert "older layout" in tool("verify")["unchecked"][0]["problem"]
    tool("prune", "--max_size=0", "--dry_run")
    assert len(old_entries(folder)) == 3


def test_a_damaged_entry_is_moved_too_and_can_be_pruned(tool, folder):
    newest, _, _ = old_entries(folder)
    newest.write_bytes(newest.read_bytes()[:20])
    key = tool("explain", "--last=9")["misses"][1]["key"]
    assert (tool("verify")["sound"], len(tool("verify")["damaged"])) == (2, 1)
    assert tool("prune", "--damaged", "--max_age=60h")["removed"] == 2
    assert tool("prune", "--max_size=0")["removed"] == 1
    assert not [*folder.iterdir()]
    journal.Journal(folder).record(journal.Event(time.time(), key, False, 0))
    assert tool("explain", "--last=9")["misses"][-1]["cause"] == "removed"


def test_the_first_read_moves_the_entries_and_each_is_served(folder):
    lines = (folder / "jaxlib-v1/journal.previous").read_text().split("\n")
    lines += (folder / "jaxlib-v1/journal").read_text().split("\n")
    keys = {json.loads(line)["key"] for line in lines if line and "jit_norm" not in line}
    (folder / "jaxlib-v1/mine.txt").touch()
    store = FolderStore(folder)
    assert len(keys) == 3
    for key in keys:
        expected = f"the code of {key.rpartition('-')[0]} for 3 numbers\n"
        assert store.read(key).payload.decode() == expected
        store.discard(key)
        assert store.read(key) is None
    assert [path.name for path in (folder / "jaxlib-v1").iterdir()] == ["mine.txt"]


def test_entries_count_against_the_cap_and_go_in_order_of_use(folder):
    old, store = old_entries(folder), FolderStore(folder, 1029)
    store.read(old[2].stem)
    store.write(entry_of(0, b""))
    held = [store.read(path.stem) is not None for path in old[1:]]
    assert (held, len(entry_files(folder))) == ([False, True], 3)
