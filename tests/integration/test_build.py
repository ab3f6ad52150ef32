import contextlib
import os
import pty
import re
import subprocess
import sys
import textwrap
import venv
import zipfile
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from fake_wheels import contents_of, info_of
from harness import (
    CUDA,
    ONE_GPU,
    PROJECTS,
    RELEASE,
    Checkout,
    cached,
    edited,
    hashes_in,
    official,
    pinned_bazel,
    replaced,
    run,
    wheels_in,
)
from jaxwright.cuda import DEFAULT_ARCHITECTURES
from jaxwright.wheel import fatbin
from jaxwright.wheel.archive import read_wheel
from tiny_projects import write

LIBRARIES = {
    "jaxlib": "jaxlib/kernels/libkernels.so",
    "jax_cuda12_plugin": "jax_cuda12_plugin/kernels/libkernels.so",
}


def extracted(folder, name, into):
    with zipfile.ZipFile(wheels_in(folder)[name]) as wheel:
        return Path(wheel.extract(LIBRARIES[name], into))


def sections(library):
    with library.open("rb") as file:
        return {section.name for section in ELFFile(file).iter_sections()}


def changed(before, after):
    return sorted(name.partition("-")[0] for name, _ in after.items() - before.items())


def test_one_command_makes_three_wheels_and_says_what_they_are(first_build, dist):
    assert sorted(wheels_in(dist)) == ["jax_cuda12_pjrt", "jax_cuda12_plugin", "jaxlib"]
    for name in hashes_in(dist):
        assert re.search(
            rf"{re.escape(name.rsplit('-', 3)[0])} +\d+\.\d MB +release {RELEASE} +\w", first_build
        )
    assert "\x1b" not in first_build
    assert (
        "Build completed successfully" in Path(re.search("Log: (.*)", first_build)[1]).read_text()
    )


@pytest.mark.parametrize("name", PROJECTS)
def test_all_of_the_real_base_survives(dist, name):
    def members(wheel):
        with zipfile.ZipFile(wheel) as archive:
            return {
                (re.sub(r"^\S+dist-info/", "", m.filename), m.CRC, m.compress_size, m.external_attr)
                for m in archive.infolist()
            }

    base, ours = official(name), wheels_in(dist)[name]
    differing = {Path(member[0]).name for member in members(base) - members(ours)}
    start_up = ["__init__.py"] if name.endswith("pjrt") else []
    assert differing - {"entry_points.txt"} == {"METADATA", "RECORD", "version.py", *start_up}
    version = ours.name.split("-")[1]
    assert info_of(ours, "METADATA").replace(version, RELEASE) == info_of(base, "METADATA")
    assert info_of(ours, "WHEEL") == info_of(base, "WHEEL")


def test_the_manylinux_tag_is_true(small_dist, tmp_path):
    for name in LIBRARIES:
        shown = " ".join(
            run(sys.executable, "-Im", "auditwheel", "show", wheels_in(small_dist)[name]).split()
        )
        assert int(re.search(r'platform tag: "manylinux_2_(\d+)_x86_64"', shown)[1]) <= 27
        dynamic = run(
            cached("toolchains/gcc-*/bin/*-readelf"), "-d", extracted(small_dist, name, tmp_path)
        )
        assert not re.search(r"RPATH|RUNPATH|libstdc\+\+|libcudart", dynamic)


def test_source_date_epoch_dates_every_member(small, small_dist, tmp_path):
    small.build(tmp_path, env={"SOURCE_DATE_EPOCH": 1700000000, "TZ": "Asia/Tokyo"})
    with zipfile.ZipFile(wheels_in(tmp_path)["jaxlib"]) as wheel:
        assert {m.date_time for m in wheel.infolist()} == {(2023, 11, 14, 22, 13, 20)}


def test_our_wheels_as_bases_give_our_wheels(checkout, small_dist, tmp_path):
    output = checkout.build(tmp_path, *CUDA, "--base_wheels", small_dist)
    assert hashes_in(tmp_path) == hashes_in(small_dist)
    assert output.count(f"file {RELEASE}") == 3


def test_with_nothing_changed_the_warm_server_does_nothing(small, own_dist):
    small.build(own_dist, *CUDA)
    server = small.bazel("info", "server_pid").split()[-1]
    output = small.build(own_dist, *CUDA, "--verbose")
    assert "1 process: 1 internal" in output
    assert "nothing to reinstall" in output
    assert small.bazel("info", "server_pid").split()[-1] == server


def test_with_nothing_changed_one_python_imports_nothing_slow(checkout, first_build, home):
    output = run(sys.executable, "-Ximporttime", *checkout.command(*CUDA)[1:], cwd=home)
    imported = set(re.findall(r"(?m)^import time:.*\| +(\S+)$", output.partition("| site\n")[2]))
    assert "jaxwright.bazel.run" in imported  # A second Python would not report its imports.
    slow = {"importlib.metadata", "packaging.requirements", "email", "filelock", "rich", "socket"}
    assert not imported & slow


def test_a_broken_environment_does_not_reach_the_driver(small, own_dist, tmp_path):
    hook = """
        import sys, packaging
        class Finder:
            def find_spec(name, *_):
                assert not name.startswith("packaging"), "the user's import hook ran"
        sys.meta_path.insert(0, Finder)
    """
    files = {"packaging.py": "", "zlib_ng.py": "raise SystemExit(9)"}
    broken = write(tmp_path / "broken", {**files, "sitecustomize.py": textwrap.dedent(hook)})
    assert "Wheels in" in small.build(own_dist, *CUDA, env={"PYTHONPATH": broken})


def test_an_overlay_changes_only_its_wheel_and_edits_are_seen(small, own_dist, tmp_path):
    before, file = hashes_in(own_dist), tmp_path / "övér lay/jaxlib/néw file.py"
    file.parent.mkdir(parents=True)
    for content in (b"x = 1", b"x = 2"):
        file.write_bytes(content)
        small.build(own_dist, *CUDA, "--overlay", file.parents[1])
        assert changed(before, hashes_in(own_dist)) == ["jaxlib"]
        assert contents_of(wheels_in(own_dist)["jaxlib"])["jaxlib/néw file.py"] == content
    small.build(own_dist, *CUDA)
    assert hashes_in(own_dist) == before


def test_a_cuda_kernel_edit_changes_only_the_kernels_wheel(small, own_dist, tmp_path):
    before = hashes_in(own_dist)
    small.build(own_dist, *CUDA, ONE_GPU)
    for_one_gpu = hashes_in(own_dist)
    with edited(small.root / "jax_plugins/cuda/kernels/axpy.cu", "+ y[i]", "- y[i]"):
        small.build(own_dist, *CUDA, ONE_GPU)
    assert changed(for_one_gpu, hashes_in(own_dist)) == ["jax_cuda12_plugin"]
    assert changed(before, for_one_gpu) == ["jax_cuda12_plugin"]
    code = extracted(own_dist, "jax_cuda12_plugin", tmp_path).read_bytes()
    assert list(fatbin.architectures(code)) == ["sm_90"]


@pytest.mark.thorough
def test_the_cuda_kernel_is_compiled_for_several_gpus(small, tmp_path):
    small.build(tmp_path, "--wheels=jax-cuda-plugin", "--cuda_compute_capabilities=sm_86,sm_89")
    code = extracted(tmp_path, "jax_cuda12_plugin", tmp_path).read_bytes()
    assert sorted(fatbin.architectures(code)) == ["sm_86", "sm_89"]


def test_our_default_architectures_are_the_bases(dist):
    base = read_wheel(official("jax_cuda12_plugin"))
    assert set(fatbin.architectures_in(base)) == {*DEFAULT_ARCHITECTURES[12], "sm_120"}


def test_nvcc_decides_which_architectures_there_are(small, tmp_path):
    output = small.run(*CUDA, "--cuda_compute_capabilities=sm_99", cwd=tmp_path, status=2)
    assert "nvcc 12.9.86 cannot compile for sm_99. It has sm_50, " in output


@pytest.mark.parametrize(
    ("arguments", "env", "suffix"),
    [
        (["--release"], {}, ""),
        (["--version_suffix=+My-Build"], {}, "+my.build"),
        (["--bazel_options=--repo_env=ML_WHEEL_TYPE=snapshot"], {}, ".dev0+selfbuilt"),
        ([], {"ML_WHEEL_TYPE": "nightly", "ML_WHEEL_BUILD_DATE": "2027-01-31"}, ".dev20270131"),
    ],
)
def test_a_chosen_version_goes_on_the_whole_set(small, own_dist, arguments, env, suffix):
    small.build(own_dist, *CUDA, *arguments, env=env)
    assert [name.split("-")[1] for name in hashes_in(own_dist)] == [RELEASE + suffix] * 3


@pytest.mark.thorough
@pytest.mark.parametrize("config", ["debug", "debug_symbols"])
def test_debug_configs_put_symbols_into_what_we_compile(small, small_dist, tmp_path, config):
    with replaced(small.root / ".bazelrc.user", f"build --config={config}\n"):
        output = small.build(tmp_path, *CUDA, ONE_GPU)
    assert "have no debug information" in output
    for name in LIBRARIES:
        assert {".debug_info", ".symtab"} <= sections(extracted(tmp_path, name, tmp_path / "debug"))
        assert ".debug_info" not in sections(extracted(small_dist, name, tmp_path / "plain"))


def test_a_dry_run_on_a_fresh_machine_changes_nothing(home, tmp_path):
    fresh = Checkout.copy_to(tmp_path / "fresh")
    before = sorted(tmp_path.rglob("*"))
    output = fresh.run(*CUDA, "--dry_run", env={"JAXWRIGHT_CACHE_DIR": tmp_path / "cache"})
    assert f"JAXWRIGHT_PYTHON={tmp_path}/cache/tools/" in output
    assert sorted(tmp_path.rglob("*")) == before


def test_verbose_commands_can_be_pasted(small, small_dist, tmp_path):
    output = small.build(tmp_path, "--verbose")
    (command,) = re.findall(r"^\$ (.* build .*)", output, re.MULTILINE)
    assert "Build completed successfully" in run("sh", "-c", command, cwd="/")


def on_a_terminal(*command, **env):
    """Returns what the screen got, having checked that the command worked."""
    reader, terminal = pty.openpty()
    env = {**os.environ, "TERM": "xterm", **env}
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=env) as child:
        os.close(terminal)
        screen = b""
        with contextlib.suppress(OSError):  # How a terminal says that it has closed.
            while chunk := os.read(reader, 4096):
                screen += chunk
    os.close(reader)
    assert (child.returncode, b"Traceback" in screen) == (0, False), screen.decode()
    return screen.decode()


def test_a_terminal_gets_a_progress_bar_for_a_slow_step(small, small_dist, tmp_path):
    slow = tmp_path / "bazel"
    slow.write_text(f'#!/bin/sh\n[ "$1" = --version ] || sleep 1\nexec "{pinned_bazel()}" "$@"\n')
    slow.chmod(0o755)
    shown = on_a_terminal(*small.command(f"--output_path={tmp_path}", f"--bazel_path={slow}"))
    assert "━" in shown
    assert "Building with Bazel: done in" in shown


def test_a_first_run_on_a_terminal_needs_no_package(checkout, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    for words in (("--wheels=jax-cache", f"--output_path={tmp_path / 'dist'}"), ("clean", "--all")):
        command = tmp_path / "bare/bin/python", *checkout.command(*words)[1:]
        on_a_terminal(*command, JAXWRIGHT_CACHE_DIR=str(tmp_path / "cache"))
    assert list(wheels_in(tmp_path / "dist")) == ["jax_cache"]


def test_a_reader_that_leaves_does_not_stop_the_build(small, small_dist, tmp_path):
    run(
        "bash",
        "-c",
        'set -o pipefail; "$@" | true',
        "-",
        *small.command(f"--output_path={tmp_path}"),
    )
    assert len(hashes_in(tmp_path)) == 1
