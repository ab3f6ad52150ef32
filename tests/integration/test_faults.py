import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from fake_wheels import contents_of
from harness import (
    CUDA,
    RELEASE,
    UNSHARE,
    Environment,
    cached,
    edited,
    hashes_in,
    one_error,
    replaced,
    run,
    wheels_in,
)


@pytest.fixture
def no_network():
    """Settings that send pip and conda to a loopback port on which nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://me:hunter2@127.0.0.1:{unused.getsockname()[1]}"
        yield {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": url,
            "PIP_EXTRA_INDEX_URL": "",
            "PIP_FIND_LINKS": "",
            "PIP_RETRIES": 1,
            "CONDA_CHANNEL_ALIAS": url,
        }


@pytest.fixture
def cache_with(dist, tmp_path):
    """A new cache folder that has only the named parts."""

    def make(*parts):
        (tmp_path / "cache").mkdir()
        for part in parts:
            (tmp_path / "cache" / part).symlink_to(Path(os.environ["JAXWRIGHT_CACHE_DIR"], part))
        return {"JAXWRIGHT_CACHE_DIR": tmp_path / "cache"}

    return make


@pytest.mark.parametrize(
    ("parts", "what"),
    [((), "the build tools"), (("tools", "toolchains"), "jaxlib-"), (("tools", "bases"), "")],
)
def test_no_network(second_checkout, own_dist, cache_with, no_network, tmp_path, parts, what):
    before = hashes_in(own_dist)
    output = second_checkout.build(own_dist, env=cache_with(*parts) | no_network, status=1)
    assert one_error(output).startswith(f"Could not download {what}")
    assert "cannot be reached" in output
    logs = "".join(log.read_text() for log in tmp_path.glob("cache/logs/*"))
    assert "hunter2" not in output + logs
    assert hashes_in(own_dist) == before


def test_a_warm_cache_needs_no_network(checkout, own_dist, no_network):
    assert "nothing to reinstall" in checkout.build(own_dist, *CUDA, env=no_network)


def test_a_base_with_the_wrong_hash(second_checkout, tmp_path):
    path = second_checkout.root / f"src/jaxwright/locks/jax-{RELEASE}.json"
    lock = json.loads(path.read_text())
    path.write_text(json.dumps(lock | {"wheels": dict.fromkeys(lock["wheels"], "0" * 64)}))
    assert "but the lock says 0000" in one_error(second_checkout.build(tmp_path / "out", status=1))
    assert not list(Path(os.environ["JAXWRIGHT_CACHE_DIR"]).glob("bases/0000*/**/*.whl"))


def test_a_toolchain_with_the_wrong_hash(second_checkout, tmp_path):
    path = second_checkout.root / "src/jaxwright/locks/conda-gcc.json"
    lock = json.loads(path.read_text())
    path.write_text(json.dumps(lock | {"packages": [lock["packages"][0] | {"sha256": "0" * 64}]}))
    assert "not the one in the lock" in one_error(second_checkout.build(tmp_path / "out", status=1))


def test_a_base_damaged_in_the_cache_is_fetched_again(checkout, own_dist):
    before = hashes_in(own_dist)
    base = cached(f"bases/*/*12_plugin-{RELEASE}-*")
    os.truncate(base, 1000)
    assert "Downloading jax_cuda12_plugin" in checkout.build(own_dist, *CUDA)
    assert hashes_in(own_dist) == before


def test_a_users_base_with_a_flipped_bit(checkout, own_dist, tmp_path):
    before = hashes_in(own_dist)
    base = Path(shutil.copy(wheels_in(own_dist)["jax_cuda12_plugin"], tmp_path))
    content = bytearray(base.read_bytes())
    content[len(content) // 2] ^= 1
    base.write_bytes(content)
    output = checkout.build(own_dist, *CUDA, "--base_wheels", base, status=2)
    assert "is not a usable wheel: its member jax_cuda12_plugin/" in one_error(output)
    assert hashes_in(own_dist) == before


@pytest.mark.parametrize("source", ["jaxlib/kernels/axpy.cc", "jax_plugins/cuda/kernels/axpy.cu"])
def test_a_compile_error_names_the_file(checkout, own_dist, source):
    before = hashes_in(own_dist)
    with edited(checkout.root / source, "x.element_count()", "no_such_name"):
        message = one_error(checkout.build(own_dist, *CUDA, status=1))
    assert message.startswith(f"Compiling {checkout.root / source} failed")
    assert "no_such_name" in message
    assert hashes_in(own_dist) == before


def test_a_missing_tool_is_named_before_bazel_starts(second_checkout, tmp_path):
    theirs = Environment.create(tmp_path / "theirs", "auditwheel", "setuptools", "wheel")
    flag = f"--python_bin_path={theirs.python}"
    assert "lacks build.\n" in one_error(second_checkout.build(tmp_path / "out", flag, status=2))
    assert not (second_checkout.root / ".jax_configure.bazelrc").exists()
    theirs.pip("install", "build")
    second_checkout.build(tmp_path / "out", flag, "--wheels=jax-cuda-pjrt")
    assert len(hashes_in(tmp_path / "out")) == 1


def test_a_full_disk(checkout, dist, tmp_path):
    """On a real file system, with room for one jaxlib but not two."""
    build = shlex.join(checkout.command(f"--output_path={tmp_path}"))
    script = f"""
        mount -t tmpfs -o size=120m tmpfs "$0"
        {build} > /dev/null
        {build} --version_suffix=+second || echo "status $?"
        ls -A "$0"
        cmp "$0"/*.whl "$1"
    """
    checkout.build(tmp_path / "warm")  # The server must not start inside the namespace.
    output = run(*UNSHARE, "--mount", "sh", "-ec", script, tmp_path, wheels_in(dist)["jaxlib"])
    assert one_error(output).startswith("The disk is full")
    assert "status 1" in output
    assert ".part\n" not in output


def stop_after(command, text, number, *, whole_group, env=()):
    """Sends a signal once `text` has been printed. Returns the status and the rest."""
    with subprocess.Popen(
        command,
        env={**os.environ, **{name: str(value) for name, value in dict(env).items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        process_group=0,
    ) as child:
        assert any(text in line for line in child.stdout), f"{text!r} was never printed"
        (os.killpg if whole_group else os.kill)(child.pid, number)
        rest = child.stdout.read()
    return child.returncode, rest


@pytest.mark.parametrize(
    ("number", "whole_group"),
    [(signal.SIGINT, True), (signal.SIGTERM, False), (signal.SIGKILL, False)],
)
def test_a_build_stopped_in_bazel_is_mended(checkout, own_dist, number, whole_group):
    before = hashes_in(own_dist)
    arguments = (*CUDA, f"--version_suffix=+stopped{number}")
    command = checkout.command(f"--output_path={own_dist}", "--verbose", *arguments)
    status, rest = stop_after(command, "Analyzed", number, whole_group=whole_group)
    if number != signal.SIGKILL:
        assert (status, rest.splitlines()[-1][:12]) == (130, "Interrupted.")
    assert hashes_in(own_dist) == before
    checkout.build(own_dist, *arguments)
    assert [f"+stopped{number}" in name for name in hashes_in(own_dist)] == [True] * 3


def test_kills_during_set_up_and_downloads_are_mended(second_checkout, dist, tmp_path):
    env = {"JAXWRIGHT_CACHE_DIR": tmp_path / "cache"}
    command = second_checkout.command(f"--output_path={tmp_path / 'out'}", "--verbose")
    # Killed alone, the driver leaves children that are still writing when the next run starts.
    stop_after(command, "--require-hashes", signal.SIGKILL, whole_group=False, env=env)
    stop_after(command, "Successfully downloaded", signal.SIGKILL, whole_group=True, env=env)
    run(*command, env=env)
    assert hashes_in(tmp_path / "out").items() < hashes_in(dist).items()
    run(
        next(tmp_path.glob("cache/toolchains/*/launcher/bazel")),
        "shutdown",
        cwd=second_checkout.root,
    )
    (second_checkout.root / ".jax_configure.bazelrc").unlink()


def test_builds_at_once_do_not_mix(checkout, dist, tmp_path):
    requests = [("a", "+one"), ("b", "+two"), ("b", "+three")]
    children = [
        subprocess.Popen(
            checkout.command(*CUDA, f"--output_path={tmp_path / f}", f"--version_suffix={s}")
        )
        for f, s in requests
    ]
    assert [child.wait() for child in children] == [0, 0, 0]
    labels = {f: {name.split("-")[1] for name in hashes_in(tmp_path / f)} for f in "ab"}
    assert labels["a"] == {f"{RELEASE}+one"}
    assert labels["b"] in ({f"{RELEASE}+two"}, {f"{RELEASE}+three"})


def test_an_option_that_bazel_does_not_know(checkout, dist, tmp_path):
    with replaced(checkout.root / ".bazelrc.user", "build --no_such_option\n"):
        assert "Unrecognized option" in one_error(checkout.build(tmp_path, status=2))


def test_help_and_typos_need_no_set_up(checkout, cache_with, tmp_path):
    env = cache_with()
    assert "--enable_cuda" in checkout.run("--help", env=env)
    assert "unknown flag" in one_error(checkout.run("--enable_coda", env=env, status=2))
    assert list((tmp_path / "cache").iterdir()) == []


def test_an_edit_during_a_build_that_is_then_undone_does_not_stick(checkout, dist, tmp_path):
    folder = tmp_path / "overlay/jaxlib"
    folder.mkdir(parents=True)
    (folder / "a.bin").write_bytes(os.urandom(60 << 20))  # Packed first, and slowly.
    (folder / "z.py").write_text("kept")
    arguments = (f"--output_path={tmp_path / 'out'}", f"--overlay={folder.parent}")
    command = checkout.command(*arguments, "--verbose", "--bazel_options=--subcommands")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        assert any("pack_overlay.py" in line for line in child.stdout)
        (folder / "z.py").write_text("gone")
        child.stdout.read()
    (folder / "z.py").write_text("kept")
    checkout.run(*arguments)
    assert contents_of(wheels_in(tmp_path / "out")["jaxlib"])["jaxlib/z.py"] == b"kept"
