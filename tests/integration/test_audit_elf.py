"""The audit, on official wheels and on libraries that a real linker has got wrong."""

import json
import os
from pathlib import Path

import pytest

from fake_wheels import write_zip
from harness import PROJECTS, official
from jaxwright.checks.audit.suite import run_audit
from jaxwright.host.context import Context

PLAIN = "int f(void) { return 1; }"


@pytest.fixture
def audited(tmp_path):
    def check(files, platform="manylinux_2_17_x86_64", python="cp312-cp312"):
        info, tag = "toy-1.dist-info", f"{python}-{platform}"
        contents = {name: path.read_bytes() for name, path in files.items()} | {
            f"{info}/METADATA": "Metadata-Version: 2.1\nName: toy\nVersion: 1\n",
            f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
        }
        wheel = write_zip(tmp_path / f"toy-1-{tag}.whl", contents, info)
        results = run_audit(Context(), [wheel], {}).checks
        return [f"{r.status} {r.id} {r.detail}" for r in results if r.status in ("warn", "fail")]

    return check


def test_the_official_wheels_pass(checkout, first_build, tmp_path):
    bases = map(official, PROJECTS)
    checkout.run("audit", *bases, f"--json={tmp_path / 'report.json'}")
    checks = {c["id"]: c for c in json.loads((tmp_path / "report.json").read_text())["checks"]}
    assert [id for id, check in checks.items() if check["status"] == "warn"] == ["size.pypi"]
    assert "sm_90 sm_100" in checks["elf.gpus"]["detail"]


@pytest.mark.parametrize(
    ("source", "options", "start", "expected"),
    [
        (PLAIN, ["-Wl,-z,execstack"], "fail elf.loading", "asks for an executable stack"),
        ('int v; asm(".text; .quad v");', [], "fail elf.loading", "has text relocations"),
        (PLAIN, ["-Wl,-z,x86-64-v3"], "fail elf.platform", "needs an x86-64-v3 CPU"),
        (PLAIN, ["-Wl,-soname,libcuda.so.1"], "fail elf.contents", "is part of glibc or a driver"),
        (PLAIN, ["-Wl,-rpath,/home/me"], "warn elf.contents", "searches '/home/me'"),
        (PLAIN, ["-g"], "warn elf.contents", "has debug information"),
    ],
)
def test_a_fault_of_the_link(audited, compiled, source, options, start, expected):
    (finding,) = audited({"toy/a.so": compiled("a.so", source, *options)})
    assert finding.startswith(start)
    assert f"toy/a.so {expected}" in finding


@pytest.mark.parametrize(
    ("platform", "expected"),
    [
        ("manylinux_2_5_x86_64", "needs GLIBC_2.14, so the tag manylinux_2_5_x86_64 should be"),
        ("manylinux_2_17_aarch64", "is for Linux on x86_64"),
        ("musllinux_1_2_x86_64", "needs glibc"),
        ("any", "is for Linux on x86_64"),
    ],
)
def test_a_tag_that_is_not_true(audited, compiled, platform, expected):
    library = compiled("a.so", "#include <string.h>\nvoid* f(void) { return memcpy; }")
    assert audited({"toy/a.so": library}) == []
    (finding,) = audited({"toy/a.so": library}, platform)
    assert finding.startswith("fail elf.platform")
    assert f"toy/a.so {expected}" in finding


def test_what_a_library_needs_must_be_found(audited, compiled):
    helper = compiled("libh.so", PLAIN, "-Wl,-soname,libh.so")
    user = compiled(
        "a.so", "int f(void); int g(void) { return f(); }", helper, "-Wl,-rpath,$ORIGIN/libs"
    )
    assert audited({"toy/a.so": user, "toy/libs/libh.so": helper}) == []
    assert "no RPATH leads to it" in audited({"toy/a.so": user, "toy/libh.so": helper})[0]
    assert "needs libh.so, which is neither in the wheel" in audited({"toy/a.so": user})[0]
    assert "only on Python 3.11" in audited({"a.cpython-311-x86_64-linux-gnu.so": helper})[0]
    for_any = audited({"a.cpython-311-x86_64-linux-gnu.so": helper}, python="py3-none")
    assert "the tag allows others" in for_any[0]
    os.truncate(helper, 5000)
    assert "toy/a.so is a damaged ELF file" in audited({"toy/a.so": helper})[0]
    assert "toy/a.so is not an ELF file" in audited({"toy/a.so": Path(__file__)})[0]
