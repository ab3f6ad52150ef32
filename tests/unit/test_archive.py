import contextlib
import os
import tracemalloc
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fake_wheels import base_wheel, contents_of, record_hash, write_zip
from jaxwright.errors import BadWheelError
from jaxwright.wheel import archive
from jaxwright.wheel.archive import Member, is_safe_name, read_wheel, write_wheel
from jaxwright.wheel.info import WheelInfo

INFO = "a-1.dist-info"
NAMES = st.text(min_size=1, max_size=20).map("pkg/{}".format).filter(is_safe_name)
FILES = st.dictionaries(NAMES, st.tuples(st.binary(max_size=300), st.sampled_from([0o644, 0o755])))


@given(files=FILES)
def test_what_we_write_reads_back_here_and_in_zipfile(tmp_path_factory, files):
    path = tmp_path_factory.mktemp("wheel") / "a.whl"
    write_wheel(path, [Member.from_bytes(name, *file) for name, file in files.items()], INFO)
    members = read_wheel(path).members
    assert {name: (m.read(), m.mode) for name, m in members.items()} == files
    assert all(m.digest == record_hash(files[name][0]) for name, m in members.items())
    assert {name: contents_of(path)[name] for name in files} == {n: f[0] for n, f in files.items()}


@given(data=st.data())
def test_damage_anywhere_is_harmless_or_a_clear_error(tmp_path_factory, data):
    path = base_wheel(tmp_path_factory.mktemp("wheel"))
    original = contents_of(path)
    content = bytearray(path.read_bytes())
    for _ in range(data.draw(st.integers(1, 4))):
        content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    path.write_bytes(content)
    with contextlib.suppress(BadWheelError):
        members = WheelInfo.of(path).archive.members
        assert {name: member.read() for name, member in members.items()}.items() <= original.items()


def test_zip64_is_written_so_that_zipfile_reads_it(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "ZIP64_FROM", 100)
    files = {"pkg/large": os.urandom(500), "pkg/small": b"x"}
    write_wheel(tmp_path / "a.whl", [Member.from_bytes(*file) for file in files.items()], INFO)
    assert b"PK\6\6" in (tmp_path / "a.whl").read_bytes()
    assert files.items() <= contents_of(tmp_path / "a.whl").items()
    assert read_wheel(tmp_path / "a.whl").members["pkg/large"].read() == files["pkg/large"]


@pytest.mark.parametrize(
    ("timestamp", "date"),
    [(0, (1980, 1, 1, 0, 0, 0)), (1700000000, (2023, 11, 14, 22, 13, 20)), (10**15, (2107,))],
)
def test_dates_are_utc_and_within_what_zip_can_hold(tmp_path, timestamp, date):
    write_wheel(tmp_path / "a.whl", [], INFO, timestamp)
    with zipfile.ZipFile(tmp_path / "a.whl") as written:
        assert written.infolist()[0].date_time[: len(date)] == date


@pytest.mark.parametrize("name", ["../x", "/etc/x", "a/../../x", "a\\..\\x", "C:/x", "a//b"])
def test_a_member_that_escapes_is_refused(tmp_path, name):
    with pytest.raises(BadWheelError, match="escapes the archive"):
        read_wheel(base_wheel(tmp_path, files={name: "x"}))


def test_a_truncated_wheel_is_refused(tmp_path):
    path = base_wheel(tmp_path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(BadWheelError, match="truncated"):
        read_wheel(path)


def test_a_link_is_refused(tmp_path):
    with pytest.raises(BadWheelError, match="symbolic link"):
        read_wheel(base_wheel(tmp_path, files={"jaxlib/link": ("/etc", 0o120777)}))


def test_a_member_that_record_does_not_list_is_refused(tmp_path):
    with zipfile.ZipFile(path := base_wheel(tmp_path), "a") as wheel:
        wheel.writestr("jaxlib/added.py", "x")
    with pytest.raises(BadWheelError, match=r"no hash for jaxlib/added\.py"):
        read_wheel(path)


def test_verify_finds_a_member_that_differs_from_record(tmp_path):
    files = contents_of(base_wheel(tmp_path)) | {"jaxlib/__init__.py": b"edited"}
    with zipfile.ZipFile(tmp_path / "edited.whl", "w") as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    with pytest.raises(BadWheelError, match="does not match its hash in RECORD"):
        read_wheel(tmp_path / "edited.whl").verify()


def test_limits_are_enforced(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_READ_SIZE", 10_000)
    with pytest.raises(BadWheelError, match="larger than the limit"):
        read_wheel(base_wheel(tmp_path)).members["jaxlib/native.so"].read()
    monkeypatch.setattr(archive, "MAX_MEMBERS", 3)
    with pytest.raises(BadWheelError, match="more than the limit of 3"):
        read_wheel(base_wheel(tmp_path))


def test_a_large_member_is_verified_and_copied_in_little_memory(tmp_path):
    files = {"pkg/zeros": bytes(64 << 20), "pkg/noise": os.urandom(16 << 20)}
    wheel = read_wheel(write_zip(tmp_path / "a.whl", files, INFO))
    tracemalloc.start()
    wheel.verify()
    write_wheel(tmp_path / "b.whl", wheel.members.values(), INFO)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 << 20
