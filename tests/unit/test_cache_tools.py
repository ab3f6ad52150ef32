"""`jaxwright cache`, on folders made by hand."""

import json
import os
import time
import tracemalloc
import zlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cache_package import (
    FolderStore,
    entries,
    entry_files,
    entry_of,
    journal,
    key_of,
    path_of,
    shipped_module,
)
from jaxwright.checks.shipped_cache import damaged_entries
from jaxwright.cli import main

nearest, operations, outline = map(shipped_module, ("_nearest", "_operations", "_outline"))

SIZE = len(entries.encode(entry_of(0)))


@pytest.fixture
def store(tmp_path):
    (tmp_path / "folder").mkdir()
    return FolderStore(tmp_path / "folder")


@pytest.fixture
def tool(store, capsys):
    """Runs a command both ways, and returns its JSON with its text under "text"."""

    def run(command, *flags, status=0):
        assert main(["cache", command, str(store.path), "--json", *flags]) == status
        report = json.loads(capsys.readouterr().out)
        assert main(["cache", command, str(store.path), *flags]) == status
        return report | {"text": capsys.readouterr().out}

    return run


def stock_entry(store, name, content):
    (path := path_of(store.path, f"stock {name}")).write_bytes(content)
    return path


def miss(store, name, description=None, *, when=100, seconds=2.0, **reasons):
    event = journal.Event(when, key_of(name), False, seconds, description=description, **reasons)
    journal.Journal(store.path).record(event)


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in folder.rglob("*")}


@pytest.mark.parametrize("command", [["stats"], ["verify"], ["explain"], ["prune", "--damaged"]])
def test_an_empty_folder_stays_empty(tool, store, command, tmp_path):
    assert tool(*command)["schema"] == 1
    assert not list(store.path.iterdir())
    assert not (tmp_path / "xdg").exists()


def test_stats(tool, store):
    store.write(entry_of(0))
    stock_entry(store, 0, zlib.compress(b""))
    miss(store, 0)
    miss(store, 1, unwritten="too quick")
    journal.Journal(store.path).record(journal.Event(0, key_of(0), True, 1.5))
    report = tool("stats")
    names = ("entries", "bytes", "stock_bytes", "hits", "misses", "writes", "seconds_saved")
    assert [report[name] for name in names] == [1, SIZE, 8, 1, 2, 1, 1.5]
    assert "Time saved: 1.5 s (27%), by 1 hit\n" in report["text"]


def test_stats_and_explain_go_by_compile_time(tool, store):
    def record(program, seconds, when, hit=False):
        event = journal.Event(when, key_of(when, program), hit, seconds)
        journal.Journal(store.path).record(event)

    for when in range(25):
        record("jit_step", 45 - when, when)
    record("jit_init", 300, 30)
    for when in range(100, 200):
        record("jit_add", 0.1, when)
    record("jit_step", 10_215, 300, hit=True)
    stats, report = tool("stats"), tool("explain")
    assert stats["share_saved"] == 0.9
    assert [found["program"] for found in stats["costliest"]] == ["jit_step", "jit_init", "jit_add"]
    # Of those that cost about the same, the latest are shown.
    assert [found["compile_seconds"] for found in report["misses"]] == [300, *range(39, 20, -1)]
    assert report["text"].splitlines()[-1].startswith("106 more took 265.0 s in all.")
    record("jit_huge", 5000, 400)
    assert [found["program"] for found in tool("explain")["misses"]] == ["jit_huge", "jit_init"]


LINES = st.lists(st.sampled_from(["%1 = add %0", "%2 = sine %1", "call @f(%2)", "}"]), max_size=30)


@given(LINES, LINES)
def test_two_outlines_have_changes_just_when_they_differ(one, other):
    outlines = [outline.outline_of_text("\n".join(["module {", *x]), str) for x in (one, other)]
    assert bool(operations.first_changes(*outlines)) == (one != other)


def test_an_added_operation_is_shown_with_the_line_that_called_the_library(tool, store):
    def program(*names):
        lines = [f"%{n} = stablehlo.{name} %{n - 1} loc(#loc3)" for n, name in enumerate(names, 1)]
        lines += ['#loc1 = loc("/v/site-packages/optax/a.py":7:1)', '#loc2 = loc("/my/t.py":12:3)']
        text = "\n".join([*lines, "#loc3 = loc(callsite(#loc1 at #loc2))"])
        description = {"computation": {"program": " ".join(names)[-50:] + str(len(names))}}
        entry = entry_of(len(names), description=description)
        store.write(entry._replace(outline=outline.outline_of_text(text, str)))
        return description

    layers = ["dot", "add", "tanh"] * 500
    program(*layers)
    miss(store, 1501, program(*layers[:1000], "abs", *layers[1000:]))
    lines = tool("explain")["text"].splitlines()[1:]
    assert lines == ["    program: at /my/t.py:12", "        + abs %1000"]


def test_verify_finds_damage_in_both_formats_and_changes_nothing(tool, store):
    store.write(entry_of(0))
    store.write(entry_of(1))
    stock_entry(store, 0, zlib.compress(b"x" * 99))
    assert tool("verify")["sound"] == 3

    (ours := path_of(store.path, 0)).write_bytes(b"")
    bad = [ours, stock_entry(store, 1, zlib.compress(b"x" * 99)[:-3]), stock_entry(store, 2, b"no")]
    names = sorted(str(path.relative_to(store.path)) for path in bad)
    before = snapshot(store.path)
    assert sorted(item["file"] for item in tool("verify", status=1)["damaged"]) == names
    assert sorted(damaged_entries(store.path)) == names
    assert snapshot(store.path) == before

    assert tool("prune", "--damaged")["removed"] == 3
    assert tool("verify")["sound"] == 2


def test_an_entry_of_a_later_version_is_not_called_damaged(tool, store):
    path_of(store.path, 0).write_bytes(b"jaxlib\0\3 and so on")
    assert "later version" in tool("verify")["unchecked"][0]["problem"]
    assert tool("prune", "--damaged")["kept"] == 1


@pytest.mark.parametrize(
    ("size", "text"),
    [
        (999, "999 B"),
        (1000, "1.0 kB"),
        (99_960, "100 kB"),
        (999_499, "999 kB"),
        (999_700, "1.0 MB"),
        (999_700_000, "1.0 GB"),
    ],
)
def test_sizes_are_rounded_into_the_next_unit(tool, store, size, text):
    store.write(entry_of(0))
    os.truncate(path_of(store.path, 0), size)
    assert f"1 entry, {text}\n" in tool("stats")["text"]
    assert f"1 entry, {text}." in tool("prune", "--max_size=0", "--dry_run")["text"]


def test_the_help_gives_the_units(capsys):
    assert main(["cache", "prune", "--help"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "bytes, or with a unit (kB, MB" in text
    assert "with a unit (s, m, h, d, w)" in text


def test_prune_by_age_and_then_by_size(tool, store):
    for name in range(4):
        store.write(entry_of(name))
    old = stock_entry(store, 0, b"x")
    (note := old.with_name(old.name.replace("-cache", "-atime"))).touch()
    for path in (old, note, path_of(store.path, 3)):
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
    miss(store, 0, when=10)
    miss(store, 0, when=11)
    miss(store, 0, when=20)
    miss(store, 0, when=30, is_check=True)
    miss(store, 1, unusable="torn", unwritten="too \x1b[2J quick")
    report = tool("explain", "--last=9")
    causes = [found["cause"] for found in report["misses"]]
    assert causes == ["new", "concurrent", "removed", "checked", "unusable"]
    assert "not stored: too \\x1b[2J quick" in report["text"]
    assert tool("explain", "--last=1")["earlier_misses"] == 4
    assert tool("explain", "--program=jit_g")["misses"] == []


def test_explain_says_who_removed_an_entry(tool, store):
    def compile_again():
        store.write(entry_of(0))
        miss(store, 0, when=time.time(), seconds=0)
        return tool("explain", "--last=1")["misses"][0]["detail"]

    store.write(entry_of(0))  # By another user, say, so that the journal knows nothing of it.
    tool("prune", "--max_size=0")
    assert compile_again().startswith("Its entry was pruned at 20")
    FolderStore(store.path, SIZE).write(entry_of(1))
    assert "evicted" in compile_again()
    tool("prune", "--max_size=0", "--dry_run")
    path_of(store.path, 0).unlink()
    assert compile_again() == "Another user or program removed its entry."
    assert [found["cause"] for found in tool("explain", "--last=9")["misses"]] == [
        "pruned",
        *["removed"] * 2,
    ]


ITEMS = st.dictionaries(st.sampled_from("ab"), st.sampled_from("012"))
DESCRIPTIONS = st.fixed_dictionaries({"computation": ITEMS, "flags": ITEMS})


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(st.lists(DESCRIPTIONS, max_size=20), st.lists(DESCRIPTIONS, min_size=1, max_size=3))
def test_the_nearest_entry_is_the_one_that_comparing_with_each_would_give(store, stored, wanted):
    for path in entry_files(store.path):
        path.unlink()
    for name, description in enumerate(stored):
        store.write(entry_of(name, description=description, written=name))
    misses = [
        journal.Event(7 * n + 3, key_of(n), False, 0, description=description)
        for n, description in enumerate(wanted)
    ]
    candidates = nearest.Candidates(store.path, misses)
    for own, event in enumerate(misses):
        ranked = sorted(
            (nearest._distance(nearest._compare(description, event.description)), -name)
            for name, description in enumerate(stored)
            if name != own and name <= event.time
        )
        found = candidates.nearest_to(event)
        assert (found and found[0]) == (key_of(-ranked[0][1]) if ranked else None)


def test_the_memory_of_the_reports_does_not_grow_with_the_folder(tool, store):
    def parts(program, flag):
        return {"computation": {"program": f"{program:0500}"}, "flags": {f"--xla_{flag}": "1"}}

    def peak_with(count):
        for name in range(len(entry_files(store.path)), count):
            entry = entry_of(name, b"", description=parts(name, name), written=name / count)
            path_of(store.path, name).write_bytes(entries.encode(entry))
        tracemalloc.start()
        try:
            assert tool("explain")["misses"][0]["nearest"] == key_of(7)
            assert tool("stats")["entries"] == tool("verify")["sound"] == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    miss(store, "new", parts(7, "other"))
    few = peak_with(50)
    # Python's own table of interned strings may double during one run, but not during two.
    assert min(peak_with(600), peak_with(600)) < few + 50_000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "required"),
        (["stats"], "Name the cache folder"),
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
