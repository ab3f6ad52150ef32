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
    misses = tool("explain")["misses"]
    assert [(miss["program"], miss["cause"]) for miss in misses] == [
        ("jit_step", "new"),
        ("jit_größe", "new"),
        ("jit_step", "changed"),
        ("jit_norm", "new"),
    ]
    flag = {"part": "flags", "item": "--xla_cpu_enable_fast_math", "was": "0", "now": "1"}
    assert misses[2]["differences"] == [flag]
    assert "min_compile_time_secs" in misses[3]["not_written"]


def test_verify_and_prune(tool, folder):
    newest, _, _ = old_entries(folder)
    key = tool("explain")["misses"][1]["key"]
    assert tool("verify")["sound"] == 3
    newest.write_bytes(newest.read_bytes()[:-1])
    assert [folder / item["file"] for item in tool("verify")["damaged"]] == [newest]
    assert tool("prune", "--damaged", "--max_age=60h")["removed"] == 2
    assert tool("prune", "--max_size=0")["removed"] == 1
    assert old_entries(folder) == []
    journal.Journal(folder).record(journal.Event(time.time(), key, False, 0))
    assert tool("explain")["misses"][-1]["cause"] == "pruned"


def test_entries_are_served_and_can_be_discarded(tool, folder):
    store = FolderStore(folder)
    for miss in tool("explain")["misses"][:3]:
        expected = f"the code of {miss['program']} for 3 numbers\n"
        assert store.read(miss["key"]).payload.decode() == expected
        store.discard(miss["key"])
        assert store.read(miss["key"]) is None


def test_entries_count_against_the_cap_and_go_in_order_of_use(folder):
    old, store = old_entries(folder), FolderStore(folder, 1029)
    store.read(old[2].stem)
    store.write(entry_of(0, b""))
    assert old_entries(folder) == [old[0], old[2]]
    # As a process of the old version would.
    shutil.copy(SAMPLE / old[1].relative_to(folder), old[1])
    for name in range(1, 8):
        store.write(entry_of(name, b""))
    assert (old_entries(folder), len(entry_files(folder))) == ([], 1029 // SIZE)
