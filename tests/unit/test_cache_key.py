"""The parts of the key that need no JAX."""

import hashlib
import os
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from cache_package import shipped_module

protobuf = shipped_module("_protobuf")
digests = shipped_module("_digests")
make_key = shipped_module("_key").make_key
flags_part = shipped_module("_flags").flags_part
options_part = shipped_module("_options").options_part
cuda = shipped_module("_cuda")

VALUES = st.lists(st.integers(0, 2**64 - 1) | st.binary(max_size=300), min_size=1, max_size=3)
FIELDS = st.dictionaries(st.integers(1, 600), VALUES, max_size=4)
PARTS = st.dictionaries(*[st.text("ab", max_size=2)] * 2, max_size=2)


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def message(fields):
    return b"".join(
        varint(n << 3) + varint(v) if isinstance(v, int) else varint(n << 3 | 2) + sized(v)
        for n, values in fields.items()
        for v in values
    )


def sized(value):
    return varint(len(value)) + value


def options(debug):
    return options_part(message({3: [message({3: [message(debug)]})]}), any_devices=False)


def flags(text, *argv):
    return flags_part({"XLA_FLAGS": text}, argv, ["--mine"])


@given(FIELDS)
def test_a_message_is_split_into_its_fields(fields):
    assert protobuf.split(message(fields)) == fields


@given(st.binary())
def test_any_bytes_are_split_or_refused(data):
    try:
        fields = protobuf.split(data)
    except ValueError:
        return
    assert bool(fields) == bool(data)


@given(st.sampled_from([30, 31, 73, 1, 9999]), VALUES, VALUES)
def test_a_debug_option_is_in_the_key_whether_or_not_we_know_its_name(number, one, other):
    assert (options({number: one}) == options({number: other})) == (one == other)


def test_dump_options_are_left_out_and_input_files_are_read(tmp_path):
    assert options({290: [1], 109: [b"/dump"]}) == options({})
    (results := tmp_path / "results").write_text("one")
    before = options({223: [bytes(results)]})
    results.write_text("two")
    assert options({223: [bytes(results)]}) != before


def test_on_gpus_the_number_of_devices_counts_and_their_ids_do_not():
    def part(*ids, any_devices=True):
        assignment = message({1: [1], 2: [len(ids)], 3: [message({1: [n]}) for n in ids]})
        return options_part(message({3: [message({9: [assignment]})]}), any_devices=any_devices)

    assert part(0) == part(5) != part(0, 1)
    assert part(0, any_devices=False) != part(5, any_devices=False)


@given(PARTS, PARTS, PARTS, PARTS)
def test_items_do_not_run_together(a, b, c, d):
    keys = {make_key("f", {"x": a, "y": b}).text, make_key("f", {"y": d, "x": c}).text}
    assert (len(keys) == 1) == ((a, b) == (c, d))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("--xla_a=0", "--xla_a=false"),
        ("--xla_a", "--xla_a=True"),
        ("--xla_a=1 --xla_b=2", " --xla_b=2\n--xla_a=1 "),
        ("--xla_a=1 --xla_a=true", "--xla_a"),
        ("--xla_a='x y'", '--xla_a="x y"'),
        ("--xla_a=x", '--xla_a="\\x"'),
        ("", "--xla_dump_large_constants --xla_dump_to='/a --xla_b'"),
        ("", "--noxla_dump_hlo_as_text -xla_dump_to=/a"),
    ],
)
def test_flags_that_mean_the_same(one, other):
    assert flags(one) == flags(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("--xla_a=1 --xla_a=2", "--xla_a=2 --xla_a=1"),
        ("--xla_a=1 --xla_a=2", "--xla_a='1, 2'"),
        ("--xla_a -xla_a=0", "-xla_a=0 --xla_a"),
        ("--xla_a --noxla_a", "--noxla_a --xla_a"),
        ("--other --noother", "--noother --other"),
        ("--xla_a", "--noxla_a"),
        ("--xla_a", "--xla_a="),
        ("--xla_a='x --xla_b'", "--xla_a=x --xla_b"),
        ("", "--xla_dump_unheard_of"),
    ],
)
def test_flags_that_differ(one, other):
    assert flags(one) != flags(other)


@given(st.lists(st.text("a1 \n'\"\\=-,é"), max_size=3))
def test_any_quoted_value_is_read_back(values):
    escaped = (value.replace("\\", "\\\\").replace('"', '\\"') for value in values)
    from_environment = flags(" ".join(f'--xla_a="{value}"' for value in escaped))
    from_argv = flags("", *(f"--xla_a={value}" for value in values))
    assert from_environment == from_argv


def test_a_flag_file_counts_by_its_contents(tmp_path):
    (file := tmp_path / "flags").write_text("--xla_a=false\n--xla_b\n")
    assert flags(str(file)) == flags("--xla_b --xla_a=0")


def test_a_flag_counts_the_same_in_argv_in_the_variable_and_in_both():
    assert flags("--xla_a=0 --xla_b") == flags("--xla_b", "--xla_a=0")
    assert flags("--xla_a=0") == flags("", "--xla_a=false") == flags("--xla_a=0", "--xla_a=0")
    assert flags("--xla_a=0") != flags("--xla_a=0", "--xla_a=1")


def test_argv_and_libtpu_flags_count_and_other_peoples_values_are_not_kept():
    part = flags("", "train.py", "--xla_a=2", "--mine=secret", "--rank=3")
    assert sorted(part) == ["--mine", "--xla_a"]
    assert "secret" not in str(part)
    assert flags_part({"LIBTPU_INIT_ARGS": "--xla_tpu_a"}, []) != {}


def test_a_digest_is_remembered_until_the_file_changes(tmp_path, monkeypatch):
    hashed, real = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *a: hashed.append(1) or real(*a))
    monkeypatch.setattr(digests, "_SETTLED_NS", 0)
    (library := tmp_path / "a.so").write_bytes(b"a" * 2**20)
    first, status = digests.file_digest(library), library.stat()
    digests._known.clear()  # As in a new process.
    assert (digests.file_digest(library), len(hashed)) == (first, 1)

    time.sleep(0.02)
    library.write_bytes(b"b" * 2**20)
    os.utime(library, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert digests.file_digest(library) == hashlib.sha256(b"b" * 2**20).hexdigest()


def test_a_torn_note_is_not_believed(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_NS", 0)
    (library := tmp_path / "a.so").write_bytes(b"a" * 2**20)
    digest = digests.file_digest(library)
    (note,) = tmp_path.glob("xdg/jaxlib/*/*")
    note.write_text(note.read_text().replace(digest, "0" * 64))
    digests._known.clear()
    assert digests.file_digest(library) == digest


def test_a_file_that_has_only_just_changed_is_not_remembered(tmp_path):
    (library := tmp_path / "a.so").write_bytes(b"a" * 2**20)
    digests.file_digest(library)
    assert not (tmp_path / "xdg").exists()


def test_the_cuda_tools_are_those_that_xla_finds_first_and_uses(tmp_path, monkeypatch):
    releases = {"data/bin/ptxas": "12.9.1", "data/bin/nvlink": "11.0.1", "path/ptxas": "12.8.0"}
    for name, release in (releases | {"path/nvlink": "12.7.0"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(release)
    monkeypatch.setattr(cuda, "_version_of", lambda tool: Version(Path(tool).read_text()).release)
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    options = cuda.CudaOptions(str(tmp_path / "data"))
    assert "nvlink" not in cuda.toolkit_digests(None, options)
    found = cuda.toolkit_digests(None, options._replace(links=True))
    for name in ("data/bin/ptxas", "path/nvlink"):
        digest = hashlib.sha256((tmp_path / name).read_bytes()).hexdigest()
        assert found[name.rpartition("/")[2]] == digest
