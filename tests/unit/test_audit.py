import io
import random
import struct
import tracemalloc
import zipfile
from pathlib import Path

import pytest
import zlib_ng

from fake_wheels import LINUX, base_wheel, contents_of, write_zip
from jaxwright.checks.audit.budgets import parse_budgets
from jaxwright.checks.audit.findings import CHECKS
from jaxwright.checks.audit.suite import run_audit
from jaxwright.cli import main
from jaxwright.errors import BadWheelError, UsageError
from jaxwright.host.context import Context
from jaxwright.wheel import archive, elf, fatbin

INFO = "toy-1.0.dist-info"
CORE = "Metadata-Version: 2.1\nName: toy\nVersion: 1.0\n"
WHEEL = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {}\n"


def toy(files=(), tag="py3-none-any", name="toy"):
    info = INFO.replace("toy", name)
    contents = {
        "toy/__init__.py": "x = 1\n",
        f"{info}/METADATA": CORE.replace("toy", name),
        f"{info}/WHEEL": WHEEL.format(tag),
        **dict(files),
    }
    contents = {member: content for member, content in contents.items() if content is not None}
    return write_zip(Path(f"{name}-1.0-{tag}.whl").absolute(), contents, info)


def rezipped(path, changes):
    files = {**contents_of(path), **changes}
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in files.items():
            if content is not None:
                wheel.writestr(name, content)
    return path


def audited(*paths, budgets=()):
    return {r.id: r for r in run_audit(Context(), paths, parse_budgets(budgets)).checks}


def failures(*paths, **options):
    return {id: r.detail for id, r in audited(*paths, **options).items() if r.status == "fail"}


def test_a_sound_wheel_passes_and_skips_say_why():
    results = audited(toy())
    assert list(results) == list(CHECKS)
    assert {r.status for r in results.values()} == {"pass", "skip"}
    assert results["elf.platform"].detail == "There is no ELF file."


@pytest.mark.parametrize(
    ("files", "check", "expected"),
    [
        ({"../out.py": ""}, "archive.names", "../out.py is not a plain path"),
        ({"toy/link": ("x", 0o120777)}, "archive.names", "toy/link is a link"),
        ({"toy": ""}, "archive.names", "toy is both a file and a folder"),
        ({"a" * 300: ""}, "archive.names", "longer than"),
        ({"other-1.dist-info/METADATA": ""}, "archive.zip", "other-1.dist-info"),
        ({f"{INFO}/WHEEL": None}, "metadata.wheel", f"no {INFO}/WHEEL"),
        ({f"{INFO}/WHEEL": WHEEL.format("py2-none-any")}, "metadata.wheel", "other tags"),
        ({f"{INFO}/WHEEL": WHEEL.replace("1.0", "2.0")}, "metadata.wheel", "Wheel-Version 2.0"),
        ({"toy-1.0.data/odd/x": ""}, "metadata.wheel", "toy-1.0.data/odd/x is in none"),
        ({"toy-1.0.data/purelib/toy/__init__.py": ""}, "metadata.wheel", "install to one place"),
        ({f"{INFO}/METADATA": CORE.replace("1.0", "2")}, "metadata.core", "has the version 2"),
        ({f"{INFO}/METADATA": CORE.replace("toy", "t")}, "metadata.core", "has the name 't',"),
        ({f"{INFO}/METADATA": CORE.replace("toy", "toy ")}, "metadata.core", "the name 'toy '"),
        ({"TOY-1.0.data/purelib/x.py": ""}, "metadata.wheel", "x.py is in none"),
        (
            {f"{INFO}/WHEEL": WHEEL.format("py3-none-any").replace("Wheel-V", "wheel-v")},
            "metadata.wheel",
            "Wheel-Version None",
        ),
        ({"x.data": ""}, "metadata.wheel", "x.data is in none"),
        ({"x.dist-info": ""}, "metadata.wheel", "x.dist-info is taken by pip"),
        ({"toy-1.0.data/scripts/a/b": ""}, "metadata.wheel", "a/b is in a folder of scripts"),
        ({"toy-1.0.data/purelib/toy": ""}, "metadata.wheel", "toy/__init__.py needs a folder"),
        ({f"toy-1.0.data/purelib/{INFO}/WHEEL": ""}, "metadata.wheel", "install to one place"),
        *(
            ({f"{INFO}/METADATA": f"{CORE}Requires-Dist: {line}\n"}, "metadata.core", line)
            for line in ("a @ ../a", "a===b", 'a; python_version ~= "3"')
        ),
        *(
            ({f"{INFO}/entry_points.txt": f"[gui_scripts]\n{line}"}, "metadata.entry_points", text)
            for line, text in (
                ("a=toy:f.", "a = toy:f."),
                ("a=toy:1f", "a = toy:1f"),
                ("a=toy:f [b c]", "a = toy:f [b c]"),
                ("python3=toy:f", "replace the interpreter"),
            )
        ),
        ({f"{INFO}/METADATA": b"\xff"}, "metadata.core", "not UTF-8"),
        ({f"{INFO}/METADATA": CORE + "Requires-Dist: a>=1.*\n"}, "metadata.core", "a>=1.*"),
        ({f"{INFO}/METADATA": CORE + "Requires-Python: 3\n"}, "metadata.core", "Requires-Python"),
        ({f"{INFO}/entry_points.txt": "a"}, "metadata.entry_points", "malformed"),
        ({f"{INFO}/entry_points.txt": "[gui_scripts]\na=toy"}, "metadata.entry_points", "a = toy"),
        (
            {f"{INFO}/entry_points.txt": "[gui_scripts]\n../a=toy:f"},
            "metadata.entry_points",
            "../a",
        ),
    ],
)
def test_a_planted_fault_is_named(files, check, expected):
    found = failures(toy(files))
    assert list(found) == [check]
    assert expected in found[check]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"toy/__init__.py": "x = 2\n"}, "toy/__init__.py does not match its hash"),
        ({"toy/__init__.py": None}, "toy/__init__.py is in RECORD, but not in the wheel"),
        ({"toy/new.py": ""}, "toy/new.py is not in RECORD"),
        ({f"{INFO}/RECORD": None}, "RECORD is missing"),
        ({f"{INFO}/RECORD": "toy/__init__.py,md5=x,6"}, "toy/__init__.py has no SHA-256"),
        ({f"{INFO}/RECORD": "\n"}, "RECORD has an empty line"),
        ({f"{INFO}/RECORD": f"{INFO}/RECORD,,x"}, "RECORD has the size 'x'"),
        ({f"{INFO}/RECORD": f"{INFO}/RECORDS,,"}, "RECORDS is in RECORD, but not in the wheel"),
    ],
)
def test_record_must_be_true(changes, expected):
    assert expected in failures(rezipped(toy(), changes))["archive.record"]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda data: data + b"more", "does not end where"),
        (lambda data: b"#!/bin/sh\n" + data, "belong to no member"),
        (lambda data: data.replace(b"__init__", b"__tini__", 1), "__init__.py has another name"),
        (lambda data: data[:14] + b"????" + data[18:], "__init__.py has another size or checksum"),
        (lambda data: data[:-30], "truncated"),
    ],
)
def test_a_zip_that_installers_would_read_differently(change, expected):
    path = toy()
    path.write_bytes(change(path.read_bytes()))
    results = audited(path)
    assert expected in results["archive.zip"].detail
    assert (results["archive.zip"].status, results["archive.record"].status) == ("fail", "skip")


@pytest.mark.parametrize("is_wide", [False, True])
def test_a_wheel_that_was_written_to_a_pipe_passes(is_wide):
    class Pipe(io.BytesIO):
        def seek(self, *arguments):
            raise OSError

    path, pipe = toy(), Pipe()
    with zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in contents_of(path).items():
            with wheel.open(name, "w", force_zip64=is_wide) as member:
                member.write(content)
    path.write_bytes(pipe.getvalue())
    assert failures(path) == {}


def test_what_fails_depends_on_the_platform():
    files = {"toy/A.py": "", "toy/a.py": "", "toy/aux.py": ""}
    assert audited(toy(files, f"py3-none-{LINUX}"))["archive.names"].status == "warn"
    detail = failures(toy(files, "py3-none-win_amd64"))["archive.names"]
    assert "are one file" in detail
    assert "toy/aux.py cannot be a file" in detail


def test_rules_of_pypi_alone_are_notes():
    result = audited(toy(tag="py3-none-linux_x86_64"))["metadata.pypi"]
    assert (result.status, "PyPI would refuse the tag" in result.detail) == ("pass", True)


def test_a_set_must_agree_but_may_be_a_matrix(tmp_path):
    def jax(name, version="0.10.2", tag=None):
        return base_wheel(tmp_path, name, version, tag)

    matrix = [jax("jaxlib"), jax("jaxlib", tag=f"cp312-cp312-{LINUX}"), jax("jax-cuda12-pjrt")]
    assert "set.versions" not in failures(*matrix, jax("jax-cuda12-plugin"))
    for other, expected in [
        (jax("jax-cuda12-plugin", "0.10.1"), "requires jax-cuda12-pjrt==0.10.1"),
        (jax("jax-cuda13-pjrt", "0.10.1"), "another release of JAX"),
        (jax("jax-cuda13-plugin"), "another CUDA release"),
        (jax("jaxlib", "0.10.2+other"), "is jaxlib too"),
    ]:
        assert expected in failures(*matrix, other)["set.versions"]
    assert "toy/__init__.py is also in two-" in failures(toy(), toy(name="two"))["set.files"]


def test_only_scripts_must_be_functions_and_have_one_source():
    entries = "[my_scripts]\na=toy\n[console_scripts]\na=toy:f [x-y, z]\n"
    files = {f"{INFO}/entry_points.txt": entries}
    assert audited(toy(files))["metadata.entry_points"].status == "pass"
    twice = audited(toy({**files, "toy-1.0.data/scripts/a": ""}))["metadata.entry_points"]
    assert (twice.status, "written twice" in twice.detail) == ("warn", True)


def test_the_entries_of_folders_are_judged_too():
    assert failures(rezipped(toy(), {"toy/": "", f"{INFO}/": "", "toy-1.0.data/": ""})) == {}
    for name in ("toy/__init__.py", "other-1.dist-info", "toy-1.0.data/odd"):
        assert name in failures(rezipped(toy(), {f"{name}/": ""}))["archive.names"]


def test_both_cuda_releases_may_ship_one_package(tmp_path):
    names = ("jax-cuda12-plugin", "jax-cuda13-plugin", "jaxlib")
    wheels = [base_wheel(tmp_path, name, files={"ops/__init__.py": ""}) for name in names]
    assert "set.files" not in failures(*wheels[:2])
    assert "set.files" in failures(*wheels[1:])


def test_a_pure_wheel_may_stand_in_for_a_compiled_one():
    assert failures(toy(), toy(tag=f"cp312-cp312-{LINUX}")) == {}


@pytest.mark.parametrize(
    ("marker", "platform", "applies"),
    [
        ("sys_platform == 'linux'", "win_amd64", False),
        ("sys_platform == 'win32'", "win_amd64", True),
        ("platform_machine == 'x86_64'", "manylinux2014_aarch64", False),
        ("platform_machine == 'x86_64'", LINUX, True),
        ("platform_system == 'Darwin'", "macosx_11_0_arm64", True),
    ],
)
def test_markers_are_read_for_the_wheels_machine(marker, platform, applies):
    needy = toy({f"{INFO}/METADATA": f"{CORE}Requires-Dist: two>1; {marker}\n"})
    two = toy({"toy/__init__.py": None}, f"py3-none-{platform}", "two")
    assert ("set.versions" in failures(needy, two)) == applies


def test_sizes(monkeypatch):
    path = toy({"toy/big": random.Random(0).randbytes(200_000)})
    assert failures(path, budgets=["0.1", "Toy=1MiB"]) == {}
    assert "toy/big" in failures(path, budgets=["100kB"])["size.budget"]
    monkeypatch.setattr("jaxwright.checks.audit.suite.PYPI_LIMIT", 1000)
    assert audited(path)["size.pypi"].status == "warn"
    for wrong in ("big", "1XB", "other=1"):
        with pytest.raises(UsageError, match="--budget"):
            audited(path, budgets=[wrong])


def test_limits_are_refused_before_anything_is_unpacked(monkeypatch):
    path = toy()
    monkeypatch.setattr(archive.Member, "chunks", None)
    monkeypatch.setattr(archive, "MAX_UNPACKED_SIZE", 10)
    assert "unpacks to more than" in failures(path)["archive.zip"]
    monkeypatch.setattr(archive, "MAX_MEMBERS", 2)
    monkeypatch.setattr(zipfile, "ZipFile", None)
    assert "limit of 2 members" in failures(path)["archive.zip"]


def test_ten_times_the_size_takes_no_more_memory():
    def peak(size):
        path = toy({"toy/data": bytes(size)})
        tracemalloc.start()
        assert failures(path) == {}
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(50 << 20) < 1.2 * peak(5 << 20)


def test_the_command(capsys):
    assert main(["audit", str(toy()), "--junit=out.xml"]) == 0
    assert main(["audit", str(toy({"\x1b[2J": ""}))]) == 1
    assert "\x1b" not in capsys.readouterr().out
    assert main(["audit", str(toy().rename("renamed.whl"))]) == 1
    assert main(["audit", "nowhere"]) == 2


def mutants(data, count, seed=0):
    chance = random.Random(seed)
    for _ in range(count):
        mutant = bytearray(data)
        for _ in range(chance.randint(1, 4)):
            # Headers lie at the two ends.
            near = int(chance.expovariate(1 / 700)) % len(data)
            start = chance.choice([near, len(data) - 1 - near, chance.randrange(len(data))])
            patch = chance.choice([b"\0", b"\xff" * 4, b"\xff" * 8, chance.randbytes(1)])
            mutant[start : start + len(patch)] = patch
        yield bytes(mutant[: chance.choice([len(data)] * 9 + [chance.randrange(len(data))])])


def test_fuzzed_archives_are_read_truly_or_refused():
    path = toy()
    original, refused = contents_of(path), 0
    for mutant in mutants(path.read_bytes(), 400):
        path.write_bytes(mutant)
        try:
            read = {name: m.read() for name, m in archive.read_wheel(path).members.items()}
        except BadWheelError:
            read = None
        if failures(path):
            refused += 1
        else:
            assert contents_of(path) == original
            assert read.items() < original.items()
    assert 200 < refused < 400


def test_fuzzed_elf_files_are_described_or_refused(tmp_path):
    original = min(Path(zlib_ng.__file__).parent.glob("*.so"))
    path, outcomes = tmp_path / "library", set()
    for mutant in mutants(original.read_bytes(), 150):
        path.write_bytes(mutant)
        try:
            outcomes.add(type(elf.describe(path)))
        except ValueError:
            outcomes.add(ValueError)
    assert {elf.Facts, ValueError} <= outcomes


def test_fuzzed_fat_binaries_give_only_architectures():
    entries = b"".join(struct.pack("<H2xLQ12xL", k, 32, 8, 90) + bytes(8) for k in (1, 2))
    data = bytes(65530) + b"\x50\xed\x55\xba\1\0\x10\0" + struct.pack("<Q", len(entries)) + entries
    assert list(fatbin.architectures(data)) == ["compute_90", "sm_90"]
    for mutant in mutants(data[65520:], 500):
        assert len(list(fatbin.architectures(mutant))) <= 2
