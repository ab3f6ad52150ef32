"""Hard places for a cache: a bucket, a full disk, a read-only disk, a folder of killed writers."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from cache_package import damaged_entries, entry_files
from cache_runs import NEWEST, packages_in

BUCKET = """
import s3fs
bucket = s3fs.S3FileSystem()
def round(name, *sizes):
    events.clear(); jax.clear_caches(); compilation_cache.reset_cache()
    for size in sizes:
        work(size)
    files = [path.removeprefix("cache/jax/") for path in bucket.find("cache", refresh=True)]
    out[name] = {"hits": events["cache_hits"], "writes": events["cache_misses"], "files": files}
    return [f"cache/jax/{name}" for name in files]
"""


@pytest.mark.parametrize("drafts", ["unnamed", "named"])
def test_eight_writers_and_two_hundred_kills(tmp_path, drafts):
    folder, program = tmp_path / "folder", Path(__file__).parents[1] / "cache_stress.py"
    command, env = [sys.executable, program, folder, "200", drafts], {"HOME": tmp_path}
    result = json.loads(subprocess.check_output(command, env=env, timeout=120))
    assert min(result["hits"], result["writes"]) > 500
    assert (result["wrong"], result["errors"], result["entries_without_atime"]) == (0, 0, 0)
    assert damaged_entries(folder) == []
    assert 0.9 < result["final_of_cap"] <= result["peak_of_cap"] < 1.1


def test_a_full_disk_and_a_read_only_one_lose_nothing(runner, tmp_path):
    """Both are real: a small tmpfs, in a mount namespace that only this program sees."""
    private = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"], capture_output=True, check=False).returncode:
        pytest.skip("this machine lets no user make a mount namespace")
    run = runner(forks=False)
    run.folder.mkdir()
    run.prefix = private
    code = """
        import subprocess
        folder = os.environ["JAX_COMPILATION_CACHE_DIR"]
        mount = lambda o: subprocess.run(["mount", "-t", "tmpfs", "-o", o, "x", folder], check=True)
        def round(name, *sizes):
            events.clear(); jax.clear_caches()
            for size in sizes:
                work(size)
            out[name] = events["cache_hits"]
        mount("size=256k")
        round("empty", 1, 2)
        try:
            with open(f"{folder}/ballast", "wb", buffering=0) as ballast:
                while ballast.write(bytes(4096)): pass
        except OSError:
            round("full", 3, 3, 1, 2)
        mount("remount,ro")
        round("read-only", 4, 1, 2)
        out["files"] = sorted(name.rpartition("-")[2] for name in os.listdir(folder))
    """
    # Room for two entries, so a third that was written would evict one.
    outcome = run(code, JAX_COMPILATION_CACHE_MAX_SIZE=13_000)
    files = [".lockfile", "atime", "atime", "ballast", "cache", "cache"]
    assert outcome.out == {"empty": 0, "full": 2, "read-only": 2, "files": files}
    assert "No space left on device" in outcome.stderr
    assert "Read-only file system" in outcome.stderr


@pytest.fixture(scope="module")
def bucket_client(stock_jax, tmp_path_factory):
    return packages_in(tmp_path_factory.mktemp("client"), stock_jax, "etils[epath]", "s3fs")


def bucket_settings(port):
    return {
        "JAX_COMPILATION_CACHE_DIR": "s3://cache/jax",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@pytest.fixture
def s3_port(test_tools, tmp_path):
    servers = ("master", "volume", "filer", "s3")
    with contextlib.ExitStack() as stack:
        flags = [f"-{server}.port{kind}" for server in servers for kind in ("", ".grpc")]
        free = {f: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for f in flags}
        ports = {flag: held.getsockname()[1] for flag, held in free.items()}
    (data := tmp_path / "weed").mkdir()
    command = [
        *(test_tools / "bin/weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-s3", "-s3.port.iceberg=0", "-s3.localSocket=s3", "-filer.localSocket=filer"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=8"),
        *(f"{flag}={port}" for flag, port in ports.items()),
    ]
    keys = {name: value for name, value in bucket_settings(0).items() if "_KEY" in name}
    environment = {"PATH": os.environ["PATH"], "HOME": str(data), **keys}
    with (tmp_path / "weed.log").open("w") as log:
        server = subprocess.Popen(command, cwd=data, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 60
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", ports["-s3.port"])) == 0:
                    break
            assert server.poll() is None, (tmp_path / "weed.log").read_text()
            assert time.monotonic() < deadline, (tmp_path / "weed.log").read_text()
            time.sleep(0.1)
        yield ports["-s3.port"]
    finally:
        server.kill()
        server.wait()
        for name in servers:  # It has no flag for the place of these.
            path = f"/tmp/seaweedfs-{name}-grpc-{ports[f'-{name}.port.grpc']}.sock"
            Path(path).unlink(missing_ok=True)


def test_a_bucket_round_trips_mends_and_keeps_its_cap(runner, bucket_client, s3_port, tmp_path):
    run = runner(NEWEST, bucket_client)
    code = """
bucket.mkdir("cache")
one, other = round("first", 1, 2)
bucket.pipe(one, b"torn")
round("mending", 1, 2)
bucket.mv(other, other.replace("jit_", "jaxlib-v1/entries/jit_").replace("-cache", ".entry"))
round("with one in the old layout", 1, 2)
bucket.pipe("cache/jax/notes-cache", b"mine")
jax.config.update("jax_compilation_cache_max_size", 8000)
round("capped", 3)
"""
    outcome = run(BUCKET + code, **bucket_settings(s3_port))
    first, mending, old, capped = outcome.out.values()
    assert [(r["hits"], r["writes"]) for r in (first, mending, old)] == [(0, 2), (1, 1), (2, 0)]
    assert [name[:11] + name[-6:] for name in first["files"]] == ["jit_double--cache"] * 2
    assert outcome.stderr.count("Error") == 2  # One warning, which names the error's type.
    assert "cut short" in outcome.stderr
    atime, entry, notes = capped["files"]
    assert (atime, notes) == (entry.replace("-cache", "-atime"), "notes-cache")
    assert entry not in first["files"]
    assert not entry_files(run.folder)
    assert not (tmp_path / "s3:").exists()


def test_a_bucket_that_never_answers_is_waited_for_once(runner, bucket_client):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = bucket_settings(silent.getsockname()[1])
        outcome = runner(NEWEST, bucket_client)(
            "work(1); work(2)", JAXLIB_CACHE_TIMEOUT=1, **settings
        )
    assert outcome.stderr.count("did not answer in 1 s") == 1


def test_a_bucket_without_its_package_is_a_warning(runner):
    assert "needs the package etils[epath]" in runner()(**bucket_settings(0)).stderr
