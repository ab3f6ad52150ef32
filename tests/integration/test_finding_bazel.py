"""The first build has covered conda-forge's. These are the other ways, with real Bazels."""

import json
import os
import shutil
import tarfile

import pytest

from harness import Checkout, cached, hashes_in, pinned_bazel, run

BAZELISK = "@bazel/bazelisk@1.28.1"
BAZELISK_INTEGRITY = (
    "sha512-K21x83NXOtd0yb2qzjMES3UV4xEWZ1q1vnXFhADA1u7I"
    "oiMVQkJAVQRK3oZ5txpnrGafY15HS+YYr2nmsEP4Tg=="
)


def builds_with(bazel, small, small_dist, folder, *arguments, **env):
    output = small.build(folder, "--verbose", *arguments, env=env)
    assert f"Using Bazel 7.7.1 at {bazel}" in output, output[:3000]
    assert hashes_in(folder).items() < hashes_in(small_dist).items()
    return output


def on_path(*folders):
    return os.pathsep.join([*map(str, folders), os.environ["PATH"]])


def test_bazel_path(small, small_dist, tmp_path):
    # The binary behind conda's wrapper, as a user with their own conda environment might name it.
    real = pinned_bazel().parents[1] / "bin/bazel-real"
    builds_with(real, small, small_dist, tmp_path, f"--bazel_path={real}")


def test_a_matching_bazel_on_path_after_one_that_does_not_match(small, small_dist, tmp_path):
    (tmp_path / "bazel").write_text("#!/bin/sh\necho bazel 6.5.0\n")
    (tmp_path / "bazel").chmod(0o755)
    path = on_path(tmp_path, pinned_bazel().parent)
    output = builds_with(pinned_bazel(), small, small_dist, tmp_path / "out", PATH=path)
    assert f"Not using {tmp_path}/bazel: it is Bazel 6.5.0, not 7.7.1." in output


def test_bazelisk_on_path(small, small_dist, tmp_path, test_tools):
    npm = {"PATH": on_path(test_tools / "bin"), "npm_config_cache": tmp_path / "npm"}
    (packed,) = json.loads(
        run("npm", "pack", "--json", "--silent", BAZELISK, cwd=tmp_path, env=npm)
    )
    assert packed["integrity"] == BAZELISK_INTEGRITY
    bazelisk = tmp_path / "bazelisk"
    with tarfile.open(tmp_path / packed["filename"]) as archive, bazelisk.open("wb") as out:
        shutil.copyfileobj(archive.extractfile("package/bazelisk-linux_amd64"), out)
    bazelisk.chmod(0o755)

    # Given a path as its version, Bazelisk runs that and downloads nothing.
    settings = {"USE_BAZEL_VERSION": pinned_bazel(), "BAZELISK_HOME": tmp_path / "home"}
    builds_with(bazelisk, small, small_dist, tmp_path / "out", PATH=on_path(tmp_path), **settings)


@pytest.mark.thorough  # Remote execution is tested on Bazel 9.
def test_the_rules_give_the_same_wheels_on_bazel_9(small, small_dist, tmp_path):
    nine = Checkout.copy_to(tmp_path / "nine")
    (nine.root / ".bazelversion").write_text("9.0.0\n")
    try:
        nine.build(tmp_path / "out", "--wheels=jaxlib,jax-cuda-pjrt", *small.flags)
    finally:
        run(cached("toolchains/bazel-9*/launcher/bazel"), "shutdown", cwd=nine.root)
    assert len(hashes_in(tmp_path / "out").items() & hashes_in(small_dist).items()) == 2
