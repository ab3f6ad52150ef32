import http.server
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import threading
from pathlib import Path

import pytest

import small_bases
from fake_wheels import contents_of
from harness import (
    CUDA,
    RELEASE,
    UNSHARE,
    Environment,
    edited,
    hashes_in,
    indexes_at,
    one_error,
    replaced,
    run,
    stop_after,
    wheels_in,
)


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


def test_a_warm_cache_needs_no_network(checkout, dist, no_network):
    assert "nothing to reinstall" in checkout.build(dist, *CUDA, env=no_network)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("status", "cause"),
    [
        (401, "the package index refused access (401)"),
        (502, "the package index answered with an error (502)"),
        (404, "the package index does not have it"),
    ],
)
@pytest.mark.parametrize("parts", [("tools", "toolchains"), ("tools", "bases")])
def test_a_server_that_refuses(second_checkout, cache_with, tmp_path, parts, status, cause):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = cache_with(*parts) | indexes_at(f"http://127.0.0.1:{server.server_port}")
        output = second_checkout.build(tmp_path / "out", env=env, status=1)
        server.shutdown()
    assert cause in one_error(output)


@pytest.mark.thorough
def test_a_mirror_that_never_answers(second_checkout, cache_with, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = indexes_at(f"http://127.0.0.1:{silent.getsockname()[1]}")
        env |= cache_with("tools", "bases") | {"CONDA_REMOTE_READ_TIMEOUT_SECS": 0.5}
        assert "it timed out" in one_error(second_checkout.build(tmp_path, env=env, status=1))


def test_a_base_with_the_wrong_hash(second_checkout, small_set, tmp_path):
    env = small_bases.pin(second_checkout, small_set)
    path = second_checkout.root / f"src/jaxwright/locks/jax-{RELEASE}.json"
    lock = json.loads(path.read_text())
    path.write_text(json.dumps(lock | {"wheels": dict.fromkeys(lock["wheels"], "0" * 64)}))
    output = second_checkout.build(tmp_path / "out", env=env, status=1)
    assert "its SHA-256 is not the pinned one" in one_error(output)
    assert not list(Path(os.environ["JAXWRIGHT_CACHE_DIR"]).glob("bases/0000*/**/*.whl"))


def test_a_toolchain_with_the_wrong_hash(second_checkout):
    path = second_checkout.root / "src/jaxwright/locks/conda-gcc.json"
    lock = json.loads(path.read_text())
    path.write_text(json.dumps(lock | {"packages": [lock["packages"][0] | {"sha256": "0" * 64}]}))
    assert "not the pinned one" in one_error(second_checkout.run("--configure_only", status=1))


def test_a_users_base_with_a_flipped_bit(checkout, own_dist, tmp_path):
    before = hashes_in(own_dist)
    base = Path(shutil.copy(wheels_in(own_dist)["jax_cuda12_plugin"], tmp_path))
    content = bytearray(base.read_bytes())
    content[len(content) // 2] ^= 1
    base.write_bytes(content)
    output = checkout.build(own_dist, *CUDA, "--base_wheels", base, status=2)
    assert "is not a usable wheel: its member jax_cuda12_plugin/" in one_error(output)
    assert hashes_in(own_dist) == before


@pytest.mark.parametrize(
    "source",
    [
        "jaxlib/kernels/axpy.cc",
        pytest.param("jax_plugins/cuda/kernels/handler.cc", marks=pytest.mark.thorough),
    ],
)
def test_a_compile_error_names_the_file(small, own_dist, source):
    before = hashes_in(own_dist)
    with edited(small.root / source, "x.element_count()", "no_such_name"):
        message = one_error(small.build(own_dist, *CUDA, status=1))
    assert message.startswith(f"Compiling {small.root / source} failed")
    assert "no_such_name" in message
    assert hashes_in(own_dist) == before


@pytest.mark.thorough
def test_another_python_packages_the_same_bytes_once_it_has_the_tools(
    small, small_dist, stock_jax, tmp_path
):
    other = Environment.create(stock_jax, "auditwheel", "setuptools", "wheel")
    flags = (f"--python_bin_path={other.python}", "--wheels=jax-cuda-pjrt")
    output = small.build(tmp_path, *flags, "--verbose", status=2)
    assert "lacks build, zlib-ng.\n" in one_error(output)
    assert "/bazel" not in output
    stock_jax.install(other.python, f"-r{small.root}/build/requirements.txt")
    small.build(tmp_path, *flags)
    assert hashes_in(tmp_path).items() < hashes_in(small_dist).items()


def test_a_full_disk(small, small_dist, tmp_path):
    """On a real file system, with room for one jaxlib but not two."""
    build = shlex.join(small.command(f"--output_path={tmp_path}"))
    jaxlib = wheels_in(small_dist)["jaxlib"]
    script = f"""
        mount -t tmpfs -o size={jaxlib.stat().st_size * 3 // 2} tmpfs "$0"
        {build} > /dev/null
        {build} --version_suffix=+second || echo "status $?"
        ls -A "$0"
        cmp "$0"/*.whl "$1"
    """
    small.build(tmp_path / "warm")  # The server must not start inside the namespace.
    output = run(*UNSHARE, "--mount", "sh", "-ec", script, tmp_path, jaxlib)
    assert one_error(output).startswith("The disk is full")
    assert "status 1" in output
    assert ".part\n" not in output


@pytest.mark.parametrize(
    ("number", "whole_group"),
    [(signal.SIGINT, True), (signal.SIGTERM, False), (signal.SIGKILL, False)],
)
def test_a_build_stopped_in_bazel_is_mended(small, own_dist, number, whole_group, store):
    before = hashes_in(own_dist)
    arguments = (*CUDA, f"--version_suffix=+stopped{number}")
    command = small.command(f"--output_path={own_dist}", "--verbose", *arguments)
    secret = {"MY_TOKEN": os.urandom(8).hex()}
    status, rest = stop_after(command, "Analyzed", number, whole_group=whole_group, env=secret)
    if number != signal.SIGKILL:
        assert (status, rest.splitlines()[-1][:12]) == (130, "Interrupted.")
    assert hashes_in(own_dist) == before
    small.build(own_dist, *arguments)
    assert [f"+stopped{number}" in name for name in hashes_in(own_dist)] == [True] * 3
    # Bazel's build events hold the environment.
    places = (path for path in store.iterdir() if path.name in ("events", "logs") or path.is_file())
    run("grep", "-rq", secret["MY_TOKEN"], *places, status=1)


def test_builds_at_once_do_not_mix(small, small_dist, tmp_path):
    requests = [("a", "+one"), ("b", "+two"), ("b", "+three")]
    children = [
        subprocess.Popen(
            small.command(*CUDA, f"--output_path={tmp_path / f}", f"--version_suffix={s}")
        )
        for f, s in requests
    ]
    assert [child.wait() for child in children] == [0, 0, 0]
    labels = {f: {name.split("-")[1] for name in hashes_in(tmp_path / f)} for f in "ab"}
    assert labels["a"] == {f"{RELEASE}+one"}
    assert labels["b"] in ({f"{RELEASE}+two"}, {f"{RELEASE}+three"})


def test_an_option_that_bazel_does_not_know(small, small_dist, tmp_path):
    with replaced(small.root / ".bazelrc.user", "build --no_such_option\n"):
        assert "Unrecognized option" in one_error(small.build(tmp_path, status=2))


def test_help_and_typos_need_no_set_up(checkout, cache_with, tmp_path):
    env = cache_with()
    assert "--enable_cuda" in checkout.run("--help", env=env)
    assert "unknown flag" in one_error(checkout.run("--enable_coda", env=env, status=2))
    assert list((tmp_path / "cache").iterdir()) == []


def test_an_edit_during_a_build_that_is_then_undone_does_not_stick(small, small_dist, tmp_path):
    folder = tmp_path / "overlay/jaxlib"
    folder.mkdir(parents=True)
    (folder / "a.bin").write_bytes(os.urandom(30 << 20))  # Packed first, and slowly.
    (folder / "z.py").write_text("kept")
    arguments = (f"--output_path={tmp_path / 'out'}", f"--overlay={folder.parent}")
    command = small.command(*arguments, "--verbose", "--bazel_options=--subcommands")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        assert any("mnemonic: WheelOverlay" in line for line in child.stdout)
        (folder / "z.py").write_text("gone")
        child.stdout.read()
    (folder / "z.py").write_text("kept")
    small.run(*arguments)
    assert contents_of(wheels_in(tmp_path / "out")["jaxlib"])["jaxlib/z.py"] == b"kept"
