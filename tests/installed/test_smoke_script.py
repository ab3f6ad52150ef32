"""ci/test_on_gpu.sh, with a Python that only says what it is and what it was asked to run."""

import platform
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "ci/test_on_gpu.sh"
LINUX = f"manylinux_2_27_{platform.machine()}"

PYTHON = """#!/bin/sh
if [ "$1" = -c ]; then echo "$TAGS"; else printf '%s\\n' "$@"; fi
"""


def wheels_for(tags):
    names = (f"jaxlib-1-{tags}", f"jax_cuda13_plugin-1-{tags}", "jax_cuda13_pjrt-1-py3-none")
    return [f"{name}-{LINUX}.whl" for name in names]


@pytest.fixture
def release(tmp_path):
    folder = tmp_path / "the release"
    folder.mkdir()
    names = {*wheels_for("cp314-cp314"), *wheels_for("cp314-cp314t")}
    for name in (*names, "jaxlib-1-cp314-cp314-macosx_11_0_arm64.whl"):
        (folder / name).touch()
    sums = subprocess.check_output(["sha256sum", *names], cwd=folder)
    (folder / "SHA256SUMS").write_bytes(sums)
    (tmp_path / "python").write_text(PYTHON)
    (tmp_path / "python").chmod(0o755)
    return folder


def run(release, tags, *arguments):
    env = {"PATH": "/usr/bin:/bin", "PYTHON": release.with_name("python"), "TAGS": tags}
    return subprocess.run([SCRIPT, release, *arguments], env=env, capture_output=True, text=True)


@pytest.mark.parametrize("tags", ["cp314-cp314", "cp314-cp314t"])
def test_it_picks_the_one_set_and_insists_on_a_gpu(release, tags):
    words = run(release, tags, "13", "--device=cpu").stdout.splitlines()
    assert [Path(word).name for word in words if word.endswith(".whl")] == wheels_for(tags)
    assert words[-1] == "--device=gpu"


@pytest.mark.parametrize(
    ("tags", "cuda", "lack"),
    [("cp313-cp313", "13", "jaxlib-*-cp313"), ("cp314-cp314", "12", "jax_cuda12_plugin-")],
)
def test_it_fails_without_the_whole_set(release, tags, cuda, lack):
    result = run(release, tags, cuda)
    assert (result.returncode, result.stdout) == (2, "")
    assert f"has 0 wheels called {lack}" in result.stderr


def test_it_fails_on_a_wheel_that_the_release_does_not_list(release):
    (release / wheels_for("cp314-cp314")[0]).rename(release / f"jaxlib-2-cp314-cp314-{LINUX}.whl")
    sums = release / "SHA256SUMS"
    lines = sums.read_text().splitlines(keepends=True)
    sums.write_text("".join(line for line in lines if "jaxlib-1-cp314-cp314-" not in line))
    assert "SHA256SUMS does not list" in run(release, "cp314-cp314", "13").stderr
