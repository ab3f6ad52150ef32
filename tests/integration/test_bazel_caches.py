"""What one checkout's work is worth to another: the disk cache, and a remote one."""

import http.server
import os
import re
import shutil
import subprocess
import threading
import uuid

import pytest

from buildbox import free_port, is_listening, wait_until
from harness import (
    CUDA,
    ONE_GPU,
    Checkout,
    hashes_in,
    one_error,
    pinned_bazel,
    replaced,
    run,
    wheels_in,
)
from jax_checkouts import shut_down
from plain_kernels import plain_folder, value_in

NO_DISK_CACHE = "--bazel_options=--disk_cache="

NGINX_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    fastcgi_temp_path body;
    proxy_temp_path body;
    scgi_temp_path body;
    uwsgi_temp_path body;
    client_max_body_size 1g;
    server {{
        listen 127.0.0.1:{port};
        root store;
        dav_methods PUT;
        create_full_put_path on;
    }}
}}
"""


@pytest.fixture
def nginx(tmp_path):
    program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
    assert program, "install nginx (Debian: nginx-light)"
    port, folder = free_port(), tmp_path / "nginx"
    folder.mkdir()
    (folder / "conf").write_text(NGINX_CONFIG.format(port=port))
    with subprocess.Popen([program, "-p", folder, "-c", "conf", "-e", "stderr"]) as server:
        wait_until(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}"
        server.terminate()


@pytest.fixture(scope="module")
def elsewhere(small, tmp_path_factory):
    """A second checkout. Its tests run in order, and share its server."""
    checkout = Checkout.copy_to(tmp_path_factory.mktemp("elsewhere"))
    yield Checkout(checkout.root, small.flags)
    checkout.shut_down()


def test_plain_bazel_works_after_configure_only_and_has_the_disk_cache(
    elsewhere, small_dist, tmp_path
):
    output = elsewhere.build(tmp_path / "out", "--configure_only")
    assert not (tmp_path / "out").exists()
    lines = output.partition("yourself:\n")[2]
    assert "&& bazel build //jaxlib/tools:jaxlib_wheel" in lines
    assert "6 disk cache hit" in run("sh", "-ec", lines)
    built = wheels_in(elsewhere.root / "bazel-bin/jaxlib/tools/jaxlib_wheel")["jaxlib"]
    assert built.read_bytes() == wheels_in(small_dist)["jaxlib"].read_bytes()
    refusal = elsewhere.bazel("build", "//jaxlib/tools:jax_cuda13_pjrt_wheel", status=1)
    assert "is not configured" in refusal


def test_a_colleague_gets_a_compile_from_the_remote_cache(elsewhere, checkout, nginx, tmp_path):
    folder = plain_folder(tmp_path / "folder", f"// {uuid.uuid4()}", value="3")
    flags = (
        "kernels",
        folder,
        "--name=mine",
        f"--remote_cache={nginx}",
        NO_DISK_CACHE,
        "--verbose",
    )
    for root, is_served in ((checkout.root, False), (elsewhere.root, True)):
        output = Checkout(root).run(*flags, f"--output_path={tmp_path / root.name}")
        summary = re.search(r"INFO: \d+ processes: (.*)", output)[1]
        assert ("remote cache hit" in summary, "sandbox" in summary) == (is_served, not is_served)
        assert value_in(tmp_path / root.name) == 3


@pytest.mark.thorough
def test_the_same_bytes_with_no_cache_and_then_from_a_remote_one(
    request, elsewhere, small, jax, nginx, tmp_path
):
    clone = jax.clone(tmp_path / "clone")
    request.addfinalizer(lambda: shut_down(clone))
    flags = [*CUDA, ONE_GPU, "--from_source=jaxlib", "--verbose"]
    small.build(tmp_path / "expected", *flags, f"--jax_source={jax.root}")
    flags += [f"--remote_cache={nginx}", NO_DISK_CACHE]
    served = []
    for checkout, source in [(elsewhere, clone), (small, jax.root)]:
        for root in (checkout.root, source):
            if (root / ".jax_configure.bazelrc").exists():
                run(pinned_bazel(), "clean", cwd=root)
        options = {"env": {"TZ": "Asia/Tokyo"}, "umask": 0o077}
        output = checkout.build(tmp_path / "out", *flags, f"--jax_source={source}", **options)
        served.append(re.findall(r"INFO: \d+ processes: (.*)", output))
        assert hashes_in(tmp_path / "out") == hashes_in(tmp_path / "expected")

    def executed(summary):
        return sum(map(int, re.findall(r"(\d+) (?:local|worker|\S+-sandbox)", summary)))

    assert not any("cache hit" in summary for summary in served[0])
    assert [executed(summary) for summary in served[0]] == [3, 16]
    # What is left in each workspace is the packing of its wheels, which is never cached.
    assert [executed(summary) for summary in served[1]] == [1, 3]
    assert all("remote cache hit" in summary for summary in served[1])


@pytest.mark.thorough
def test_a_toolchain_counts_by_its_contents_and_not_its_place(elsewhere, tmp_path):
    def compiles_with(gcc):
        options = ("build", f"--repo_env=JAXWRIGHT_GCC={gcc}")
        output = elsewhere.bazel(*options, "//jaxlib/tools:cpu_kernels")
        return bool(re.search(r"INFO: \d+ processes: .*sandbox", output))

    elsewhere.build(tmp_path, "--configure_only")
    gcc = re.search(
        'JAXWRIGHT_GCC=(.*?)"?\n', (elsewhere.root / ".jax_configure.bazelrc").read_text()
    )
    moved = shutil.copytree(gcc[1], tmp_path / "gcc", copy_function=os.link)
    assert not compiles_with(moved)
    header = next(moved.glob("*/sysroot/usr/include/stdio.h"))
    with replaced(header, f"{header.read_text()}/* {uuid.uuid4()} */"):
        assert compiles_with(moved)


def test_a_dead_cache_costs_a_warning_and_a_dead_executor_is_an_error(small, small_dist, tmp_path):
    output = small.build(tmp_path, f"--remote_cache=grpc://127.0.0.1:{free_port()}")
    assert output.count("warning: The remote cache") == 1
    assert hashes_in(tmp_path).items() < hashes_in(small_dist).items()
    output = small.build(tmp_path, f"--remote_executor=grpc://127.0.0.1:{free_port()}", status=1)
    assert "cannot be reached" in one_error(output)


def test_a_cache_that_answers_with_errors_costs_a_warning(small, small_dist, tmp_path):
    # With no methods, this handler answers 501 to everything.
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as s:
        threading.Thread(target=s.serve_forever, daemon=True).start()
        with replaced(small.root / "jaxlib/cache/new.py", f"# {tmp_path}"):
            output = small.build(tmp_path, f"--remote_cache=http://127.0.0.1:{s.server_port}")
        s.shutdown()
    assert output.count("warning: The remote cache") == 1
