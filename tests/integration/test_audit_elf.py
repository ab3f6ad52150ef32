"""The audit, on official wheels and on libraries that a real linker has got wrong."""

import json
import os
from pathlib import Path

import pytest
from backports import zstd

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


def test_a_vendors_gpu_code_is_listed_and_its_runtime_is_to_be_declared(compiled, tmp_path):
    def results(name):
        info = f"{name}-1.dist-info"
        files = {"toy/a.so": library.read_bytes(), f"{info}/METADATA": f"Name: {name}\n"}
        wheel = write_zip(tmp_path / f"{name}-1-py3-none-manylinux_2_17_x86_64.whl", files, info)
        return {result.id: result for result in run_audit(Context(), [wheel], {}).checks}

    plain = b"__CLANG_OFFLOAD_BUNDLE__ hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+"
    packed = b"CCOB\3\0\1\0" + bytes(24) + zstd.compress(plain.replace(b"90a", b"11-generic"))
    bundles = ",".join(map(str, plain.ljust(4096) + packed))
    source = f"""
        __attribute__((section(".hip_fatbin"))) char amd[] = {{{bundles}}};
        __attribute__((section("__CLANG_OFFLOAD_BUNDLE__sycl-spir64"))) char intel[] = "code";
        int f(void); int g(void) {{ return f(); }}
    """
    runtime = compiled("hip.so", PLAIN, "-Wl,-soname,libamdhip64.so.7")
    library = compiled("a.so", source, runtime, "-Wl,-rpath,/opt/rocm")
    own, official = results("toy"), results("jax_rocm7_pjrt")
    assert "gfx11-generic spir64 gfx90a in toy/a.so" in own["elf.gpus"].detail
    assert (own["elf.platform"].status, own["elf.runtimes"].status) == ("pass", "warn")
    assert "Never bundle" in own["elf.runtimes"].fix
    assert own["elf.contents"].fix
    assert "/opt/rocm" in official["elf.contents"].detail
    assert not any(result.fix for id, result in official.items() if id.startswith("elf."))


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
