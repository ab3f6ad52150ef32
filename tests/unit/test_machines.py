"""Wheels for other machines, and jaxwright on other machines."""

import json
import shutil
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import zlib_ng

import fake_bazel
from fake_wheels import base_wheel, jax_wheel
from jaxwright import api
from jaxwright.checks.smoke import install
from jaxwright.downloads import conda, conda_pins, emulator
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.downloads.locks import Locks
from jaxwright.errors import UsageError
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.wheel import elf, machines
from jaxwright.wheel.info import WheelInfo
from tiny_projects import handler, with_setuptools, write

ARM, X86 = (f"cp311-cp311-manylinux_2_27_{name}" for name in ("aarch64", "x86_64"))
ON_ANOTHER_MACHINE = """
import platform, sys
platform.system, platform.machine = (lambda word=word: word for word in sys.argv[1:3])
from jaxwright.cli import main
sys.exit(main(sys.argv[3:]))
"""


def names_of(kernels):
    return [lock.name for lock in kernels.locks]


def test_an_x86_build_downloads_nothing_for_aarch64(plan):
    (one,) = plan("--enable_cuda", "--strip").sets
    assert names_of(one.kernels) == ["gcc", "cuda12"]
    assert not [wheel for wheel in one.workspace.wheel_files if "aarch64" in wheel.file]


@pytest.mark.parametrize(("major", "runtime"), [(12, "_cu12-12."), (13, "-13.")])
def test_an_aarch64_build_downloads_no_native_gcc(plan, major, runtime):
    (one,) = plan("--enable_cuda", f"--cuda_major_version={major}", "--target_cpu=aarch64").sets
    assert names_of(one.kernels) == ["aarch64-gcc", f"cuda{major}"]
    assert one.kernels.cuda_runtime.file.startswith(f"nvidia_cuda_runtime{runtime}")
    assert all("aarch64" in wheel.file for wheel in one.workspace.wheel_files)


def test_a_runtime_of_another_version_than_nvcc_is_never_linked(plan, workspace, tmp_path):
    bundled = (workspace.lock_folder / "conda-cuda12.json").read_text()
    write(tmp_path, {"jaxwright.toml": "", "own/conda-cuda12.json": bundled.replace(".79-", ".1-")})
    object.__setattr__(workspace, "lock_folder", tmp_path / "own")
    with pytest.raises(UsageError, match=r"runtime-cu12 12\.9\.1 for aarch64, which is not pinned"):
        plan("--enable_cuda", "--target_cpu=aarch64")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("kernels project --target_cpu=aarch64", "has a build of its own"),
        ("kernels folder --name=a --target_cpu=windows", "cannot be compiled for Windows"),
        ("kernels folder --name=a --target_cpu=arm", "is unknown"),
        ("kernels folder --name=a --target_cpu=aarch64 --install", "x86-64 only"),
        ("kernels folder --name=a --target_cpu=aarch64 --sanitize=address", "x86-64 only"),
        ("build --target_cpu=x86_64,aarch64", "only `release` takes"),
        ("release --target_cpu=aarch64,windows --kernels=folder", "not for Windows"),
    ],
)
def test_refusals(plan, tmp_path, flags, message):
    write(tmp_path / "project", with_setuptools())
    write(tmp_path / "folder", {"a.cc": handler("A")})
    with pytest.raises(UsageError, match=message):
        plan(*flags.split())


def test_a_shared_setting_for_jaxlib_does_not_reach_kernels(workspace, tmp_path, capsys):
    write(tmp_path, {"jaxwright.toml": "target_cpu = 'windows'", "folder/a.cc": handler("A")})
    api.kernels("folder", name="a", dry_run=True, quiet=False)
    assert "JAXWRIGHT_GCC=/" in capsys.readouterr().out


@pytest.mark.processes
def test_one_release_has_both_processors_under_one_version(workspace, monkeypatch, tmp_path):
    fake_bazel.install(monkeypatch.setattr)
    jax_wheel("bases", "0.10.2")
    for tag in (ARM, X86):
        base_wheel("bases", tag=tag, files={"jaxlib/native.so": None})
    write(tmp_path, {"overlay/jax/mine.py": ""})
    flags = {"base_wheels": "bases", "python_version": "3.11", "overlay": "overlay", "smoke": False}
    result = api.release(target_cpu=["x86_64", "aarch64"], index="site", **flags)

    (version,) = {wheel.version for wheel in result.wheels}
    assert {wheel.path.name for wheel in result.wheels} == {
        f"jax-{version}-py3-none-any.whl",
        *(f"jaxlib-{version}-{tag}.whl" for tag in (ARM, X86)),
    }
    page = Path("site/simple/jaxlib/index.html").read_text()
    assert all(f"-{tag}.whl" in page for tag in (ARM, X86))
    ids = {check["id"] for check in json.loads(Path("dist/report.json").read_text())["checks"]}
    assert ids >= {"cp311-x86_64.smoke", "cp311-aarch64.smoke"}
    assert "on aarch64" in " ".join(api.release(index="site", **flags).warnings)


def test_smoke_splits_wheels_by_processor():
    paths = jax_wheel("a", "0.10.2"), base_wheel("a", tag=ARM), base_wheel("a", tag=X86)
    jax, arm, x86 = map(WheelInfo.of, paths)
    both = {machines.X86_64: [jax, x86], machines.AARCH64: [jax, arm]}
    assert install.by_machine([jax, arm, x86]) == both
    assert install.by_machine([jax, arm]) == {machines.AARCH64: [jax, arm]}
    assert install.by_machine([jax]) == {machines.X86_64: [jax]}


@pytest.mark.processes
def test_smoke_says_how_to_run_an_arm_wheel_that_its_python_cannot():
    with pytest.raises(UsageError, match="Leave out --python"):
        api.smoke(base_wheel("a", tag=ARM), python=sys.executable)


@pytest.mark.processes
def test_the_emulator_gets_arm_programs_and_no_others(monkeypatch, tmp_path):
    """A script stands in for QEMU, in a cache folder whose name needs quoting."""
    context, lock = Context(cache=tmp_path / "it's $HOME"), CondaLock("a", "1", (), ())
    monkeypatch.setattr(conda_pins, "python", lambda *_: lock)
    monkeypatch.setattr(conda, "install", lambda *_: None)
    programs = conda.prefix_of(context, lock) / "bin"
    write(programs, {"qemu-execve-aarch64": '#!/bin/sh\necho "emulated $2 $4"'})
    (programs / "qemu-execve-aarch64").chmod(0o755)
    real = programs / f"python3.{sys.version_info.minor}"
    real.write_bytes(b"\x7fELF" + bytes(14) + b"\xb7\0")
    locks = SimpleNamespace(toolchain=lambda name: lock)
    python = emulator.python(context, locks, Python(sys.version_info.minor))

    (link := tmp_path / "python").symlink_to(python)
    assert emulator.is_emulated(link)
    assert not emulator.is_emulated(Path(sys.executable))
    assert subprocess.check_output([link, "a b"], text=True) == f"emulated {link} a b\n"
    native = [python.with_name("emulator-start"), "-0", "echo", shutil.which("echo"), "native"]
    assert subprocess.check_output(native, text=True, env={}) == "native\n"


def test_each_processor_has_its_own_lock_of_conda_packages(monkeypatch, tmp_path):
    monkeypatch.setattr(conda, "solve", lambda context, lock: lock)
    context, file = Context(), tmp_path / "pins.json"
    for machine in (machines.X86_64, machines.AARCH64):
        conda_pins.packages(context, Locks({}), ["fftw"], file, context, machine)
    found = {path.name: CondaLock.read(path).platform for path in tmp_path.glob("pins*")}
    assert found == {"pins.json": "linux-64", "pins-aarch64.json": "linux-aarch64"}


@pytest.mark.parametrize(("shift", "is_refused"), [(4096, True), (65536, False)])
def test_an_arm_library_must_load_with_large_pages(tmp_path, shift, is_refused):
    data = bytearray(min(Path(zlib_ng.__file__).parent.glob("*.so")).read_bytes())
    struct.pack_into("<H", data, 18, 183)
    (start,), (count,) = struct.unpack_from("<Q", data, 32), struct.unpack_from("<H", data, 56)
    for header in range(start, start + 56 * count, 56):
        kind, _, offset = struct.unpack_from("<LLQ", data, header)
        if kind == 1:  # PT_LOAD. The first holds the strings, so it stays where it is.
            struct.pack_into("<Q", data, header + 16, offset + shift * bool(offset))
    (tmp_path / "a.so").write_bytes(data)
    assert any("64 KiB" in fault for fault in elf.describe(tmp_path / "a.so").faults) == is_refused


@pytest.mark.parametrize(
    ("system", "processor", "name"),
    [
        ("Linux", "aarch64", "aarch64"),
        ("Darwin", "arm64", "darwin_arm64"),
        ("Windows", "AMD64", "windows"),
        ("Linux", "riscv64", "riscv64"),
    ],
)
def test_the_host_is_recognised(system, processor, name):
    assert machines.of_system(system, processor).name == name


def run_on(host, *words, status):
    """Only the names that `platform` gives are changed, so this shows what jaxwright decides."""
    source = Path(api.__file__).parents[1]
    code = f"import sys; sys.path.insert(0, {str(source)!r})\n{ON_ANOTHER_MACHINE}"
    result = subprocess.run(
        [sys.executable, "-c", code, *host.split(), *words], capture_output=True, text=True
    )
    assert result.returncode == status, result.stderr
    return result.stdout + result.stderr


@pytest.mark.processes
def test_on_a_mac_a_build_needs_nolayer_and_is_for_a_mac(tmp_path):
    said = run_on("Darwin arm64", "build", status=2)
    assert "This machine is macOS arm64" in said
    assert "--nolayer" in said
    base = base_wheel("a", tag="cp311-cp311-macosx_11_0_arm64", files={"jaxlib/native.so": None})
    write(tmp_path, {"overlay/jaxlib/mine.py": ""})
    flags = "--nolayer", f"--base_wheels={base}", "--overlay=overlay", "--python_version=3.11"
    run_on("Darwin arm64", "build", *flags, status=0)
    assert len(list(tmp_path.glob("dist/jaxlib-*-macosx_11_0_arm64.whl"))) == 1
    assert "needs Linux" in run_on("Darwin arm64", "plugin", "a.so", "--name=a", status=2)


@pytest.mark.processes
def test_on_arm_a_compile_says_where_to_run_it(tmp_path):
    write(tmp_path, {"folder/a.cc": handler("A")})
    said = run_on("Linux aarch64", "kernels", "folder", "--name=a", status=2)
    assert "Run it on Linux x86-64 with --target_cpu=aarch64." in said
