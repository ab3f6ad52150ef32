import contextlib
import http.server
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import threading
import time

import pytest

from fake_wheels import contents_of
from harness import CUDA, UNSHARE, hashes_in, one_error, pinned_bazel, replaced, run, wheels_in
from jax_checkouts import shut_down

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

LOOPBACK_UP = """
import fcntl, socket, struct
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
"""

STOP_BAZELS_AT_EXIT = """
stop() (
  cd "$1"
  "$JAXWRIGHT_CACHE_DIR"/toolchains/bazel-$(cat .bazelversion)-*/launcher/bazel shutdown
)
trap 'for root; do stop "$root"; done' EXIT
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def nginx(tmp_path):
    program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
    assert program, "install nginx (Debian: nginx-light)"
    port, folder = free_port(), tmp_path / "nginx"
    folder.mkdir()
    (folder / "conf").write_text(NGINX_CONFIG.format(port=port))
    with subprocess.Popen([program, "-p", folder, "-c", "conf", "-e", "stderr"]) as server:
        for _ in range(100):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
        server.terminate()


def test_a_second_checkout_compiles_nothing(checkout, second_checkout, jax, nginx, tmp_path):
    clone = tmp_path / "clone"
    jax.git("clone", ".", clone)
    served = []
    for number, (ours, theirs) in enumerate([(checkout, jax.root), (second_checkout, clone)]):
        flags = ["--wheels=jaxlib,jax-cuda-plugin", "--from_source=all", f"--jax_source={theirs}"]
        for root in (ours.root, theirs):
            if (root / ".jax_configure.bazelrc").exists():
                run(pinned_bazel(), "clean", cwd=root)
        flags += [f"--remote_cache={nginx}", NO_DISK_CACHE, "--verbose"]
        output = ours.build(tmp_path / f"out{number}", *flags)
        served.append(re.findall(r"INFO: \d+ processes: (.*)", output))
    shut_down(clone)

    def executed(summary):
        return sum(map(int, re.findall(r"(\d+) (?:local|\S+-sandbox)", summary)))

    assert [executed(summary) > 2 for summary in served[0]] == [True, True]
    # What is left in each workspace is the packing of its two wheels, which is never cached.
    assert [executed(summary) for summary in served[1]] == [2, 2]
    assert all("remote cache hit" in summary for summary in served[1])
    assert hashes_in(tmp_path / "out0") == hashes_in(tmp_path / "out1")


def test_the_disk_cache_is_on_and_a_new_toolchain_misses_it(second_checkout, dist, tmp_path):
    assert "4 disk cache hit" in second_checkout.build(tmp_path / "out", "--verbose")
    path = second_checkout.root / "src/jaxwright/locks/conda-gcc.json"
    lock = json.loads(path.read_text())
    packages = [p for p in lock["packages"] if not p["file"].startswith("tzdata")]
    path.write_text(json.dumps(lock | {"packages": packages}))
    output = second_checkout.build(tmp_path / "out", "--verbose", "--bazel_options=--subcommands")
    assert "mnemonic: KernelCompile" in output
    assert re.search(r"processes: (1 disk cache hit, )?\d+ internal, [34] \S+-sandbox", output)


def test_a_dead_cache_costs_a_warning_and_a_dead_executor_is_an_error(checkout, dist, tmp_path):
    output = checkout.build(tmp_path, f"--remote_cache=grpc://127.0.0.1:{free_port()}")
    assert output.count("warning: The remote cache") == 1
    assert hashes_in(tmp_path).items() < hashes_in(dist).items()
    output = checkout.build(tmp_path, f"--remote_executor=grpc://127.0.0.1:{free_port()}", status=1)
    assert "cannot be reached" in one_error(output)


def test_a_cache_that_answers_with_errors_costs_a_warning(checkout, dist, tmp_path):
    # With no methods, this handler answers 501 to everything.
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as s:
        threading.Thread(target=s.serve_forever, daemon=True).start()
        with replaced(checkout.root / "jaxlib/cache/new.py", f"# {tmp_path}"):
            output = checkout.build(tmp_path, f"--remote_cache=http://127.0.0.1:{s.server_port}")
        s.shutdown()
    assert output.count("warning: The remote cache") == 1


def test_offline_in_a_network_namespace(second_checkout, jax_checkouts, dist, tmp_path):
    """From an empty cache folder: three wheels, then smoke, then each kind of JAX checkout."""
    clones = []
    for name, jax in jax_checkouts.items():
        jax.reset()
        jax.git("clone", ".", tmp_path / name)
        clones.append(tmp_path / name)
    requests = {
        "three": CUDA,
        "smoked": ["--smoke"],
        **{
            f"from-{clone.name}": [f"--jax_source={clone}", "--from_source=all"] for clone in clones
        },
    }
    for flags in requests.values():
        second_checkout.run("fetch", *flags)
    for clone in clones:
        shut_down(clone)
    carried = (tmp_path / "jaxwright-offline").rename(tmp_path / "carried over")

    # Bazel talks to its server over loopback. There is no other interface, and no route.
    script = [STOP_BAZELS_AT_EXIT, shlex.join([sys.executable, "-c", LOOPBACK_UP])]
    for name, flags in requests.items():
        flags = [*flags, f"--offline={carried}", f"--output_path={tmp_path / name}"]
        script.append(shlex.join(second_checkout.command(*flags)))
    missing = second_checkout.command(*CUDA, "--cuda_major_version=13", f"--offline={carried}")
    script.append(f"! {shlex.join(missing)}")
    env = {"JAXWRIGHT_CACHE_DIR": tmp_path / "empty cache"}
    roots = [second_checkout.root, *clones]
    output = run(
        *UNSHARE, "--net", "sh", "-ec", "\n".join(script), "-", *roots, env=env, cwd=tmp_path
    )
    (second_checkout.root / ".jax_configure.bazelrc").unlink()

    assert hashes_in(tmp_path / "three") == hashes_in(dist)
    assert "pass  runtime.kernel" in output
    for clone in clones:
        jaxlib = contents_of(wheels_in(tmp_path / f"from-{clone.name}")["jaxlib"])
        assert b"original pinned" in jaxlib["jaxlib/marker.so"]
    assert one_error(output).startswith("The build is offline")
