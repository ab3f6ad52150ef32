"""`fetch` and `--offline`, from an empty cache folder in a namespace that has no network."""

import re
import shlex
import sys

import pytest

import small_bases
from fake_wheels import contents_of
from harness import CUDA, ONE_GPU, UNSHARE, hashes_in, one_error, run, wheels_in
from jax_checkouts import shut_down, write

# Bazel talks to its server over loopback. There is no other interface, and no route.
LOOPBACK_UP = """
import fcntl, socket, struct
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
"""


@pytest.fixture
def offline(second_checkout, tmp_path):
    """Runs commands on what was fetched, then cleans up. Returns all that they printed."""

    def run_all(*commands):
        carried = (tmp_path / "jaxwright-offline").rename(tmp_path / "carried over")
        clean = shlex.join(second_checkout.command("clean", "--all"))
        script = [
            f"trap {shlex.quote(clean)} EXIT",
            shlex.join([sys.executable, "-c", LOOPBACK_UP]),
        ]
        for words in commands:
            script.append(shlex.join(second_checkout.command(*words, f"--offline={carried}")))
        env = {"JAXWRIGHT_CACHE_DIR": tmp_path / "empty cache"}
        # The last command is to fail.
        script[-1] = f"! {script[-1]}"
        output = run(*UNSHARE, "--net", "sh", "-ec", "\n".join(script), env=env, cwd=tmp_path)
        (second_checkout.root / ".jax_configure.bazelrc").unlink(missing_ok=True)
        assert list(env["JAXWRIGHT_CACHE_DIR"].iterdir()) == []
        return output

    return run_all


def test_a_patched_jax_is_built_from_what_was_fetched(second_checkout, offline, tmp_path):
    (tmp_path / "fix.patch").write_text("--- /dev/null\n+++ b/jax/ours.py\n@@ -0,0 +1 @@\n+N = 1\n")
    flags = ("--nolayer", "--patch=fix.patch")
    second_checkout.run("fetch", *flags)
    output = offline(flags, (*flags, "--base_version=0.11.2", "--python_version=3.13"))
    assert contents_of(wheels_in(tmp_path / "dist")["jax"])["jax/ours.py"] == b"N = 1\n"
    assert one_error(output).startswith("The build is offline")


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("jax", "wheels"),
    [
        ("workspace", ["--wheels=jaxlib,jax-cuda-pjrt"]),
        ("bzlmod", [*CUDA, ONE_GPU]),
    ],
    indirect=["jax"],
)
def test_every_kind_of_build(second_checkout, offline, small, small_set, jax, wheels, tmp_path):
    clone = jax.clone(tmp_path / "clone")
    kernels = write(
        tmp_path / "kernels",
        {"a.cc": 'extern "C" void A() {}', "kernels.toml": "targets.a.cpu = 'A'"},
    )
    env = small_bases.pin(second_checkout, small_set)
    prebuilt = (*wheels, "--output_path=prebuilt")
    output_root = f"--bazel_startup_options=--output_user_root={tmp_path}/empty cache/bazel"
    from_source = (
        f"--jax_source={clone}",
        "--from_source=all",
        output_root,
        "--output_path=compiled",
    )
    own = ("kernels", kernels, "--name=mine", "--output_path=own")
    for flags in (prebuilt, own, (*from_source[:-2], "--smoke", "")):
        second_checkout.run("fetch", *flags[:-1], env=env)
    shut_down(clone)

    smoke = ("smoke", "compiled", "--only=runtime.kernel")
    output = offline(
        prebuilt, own, from_source, smoke, ("--base_version=0.11.2", "--python_version=3.13")
    )
    small.build(tmp_path / "online", *wheels)
    assert hashes_in(tmp_path / "prebuilt") == hashes_in(tmp_path / "online")
    assert list(wheels_in(tmp_path / "own")) == ["mine"]
    jaxlib = contents_of(wheels_in(tmp_path / "compiled")["jaxlib"])
    assert b"original pinned" in jaxlib["jaxlib/marker.so"]
    assert re.search(r"pass  runtime\.kernel", output)
    assert one_error(output).startswith("The build is offline")


@pytest.mark.thorough
def test_fetch_takes_the_bazel_for_a_server_that_it_cannot_reach(small, tmp_path):
    small.run("fetch", "--remote_executor=grpc://127.0.0.1:9", cwd=tmp_path)
    assert len(list(tmp_path.glob("jaxwright-offline/**/bazel-[79].*.conda"))) == 2
