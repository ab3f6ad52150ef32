"""What works for `pip install` works for listings, downloads, uv and conda, on real TLS."""

import errno
import json
import os
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.version import Version

from fake_wheels import VERSION_PY, write_zip
from jaxwright.downloads import conda, index, pip, releases, uv, wheels
from jaxwright.downloads.conda_locks import CondaLock, CondaPackage
from jaxwright.downloads.failures import UnreachableError
from jaxwright.downloads.locks import LockedWheel
from jaxwright.errors import JaxwrightError
from jaxwright.host.console import Console
from jaxwright.host.context import Context
from jaxwright.host.files import sha256_of
from jaxwright.scratch import Environment
from nightly_index import NightlyIndex

pytestmark = [pytest.mark.processes, pytest.mark.loopback]


def wheel(folder, name, version):
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}/version.py": VERSION_PY.format(release=version),
        f"{info}/METADATA": f"Metadata-Version: 2.4\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nTag: py3-none-any\n",
    }
    folder.mkdir(exist_ok=True)
    return write_zip(folder / f"{name}-{version}-py3-none-any.whl", files, info)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    server = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for arguments in (
        f"{new} -subj /CN=ca -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
        f"{new} -subj /CN=s -keyout s.key -out s.pem {server} -addext subjectAltName=IP:127.0.0.1",
    ):
        subprocess.run(["openssl", *arguments.split()], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def served(tmp_path, monkeypatch, certificate):
    for name in list(os.environ):
        if name.startswith("PIP_") or name.upper().endswith(("_CA_BUNDLE", "_PROXY")):
            monkeypatch.delenv(name)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate / "s.pem", certificate / "s.key")
    with NightlyIndex(tmp_path / "served").served(tls) as served:
        for name in ("jax", "jaxlib"):
            path = wheel(served.folder, name, "9.0")
            served.hashes[path.name] = sha256_of(path)
        # This file also overrides whatever the machine's own pip.conf says.
        (tmp_path / "pip.conf").write_text(
            f"[global]\nretries = 0\nindex-url = {served.url}\nextra-index-url = {served.url}\n"
        )
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", served.url.replace("/simple/", "/conda"))
        yield served


def trust(how, tmp_path, monkeypatch, certificate):
    lines = {"cert": f"cert = {certificate / 'ca.pem'}", "trusted-host": "trusted-host = 127.0.0.1"}
    if how in lines:
        with (tmp_path / "pip.conf").open("a") as file:
            file.write(f"[install]\n{lines[how]}\n")
    elif how == "PIP_TRUSTED_HOST":
        monkeypatch.setenv(how, "127.0.0.1")
    else:  # The machine's pip.conf may name a bundle, which would win over this variable.
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_INDEX_URL", os.environ["CONDA_CHANNEL_ALIAS"][:-5] + "simple/")
        monkeypatch.setenv(how, str(certificate / "ca.pem"))


@pytest.mark.parametrize(
    "how",
    [
        "REQUESTS_CA_BUNDLE",
        pytest.param("trusted-host", marks=pytest.mark.thorough),
        pytest.param("cert", marks=pytest.mark.thorough),
        pytest.param("PIP_TRUSTED_HOST", marks=pytest.mark.thorough),
    ],
)
def test_every_download_takes_pips_certificates_and_netrc(
    served, tmp_path, monkeypatch, certificate, how
):
    served.password = "hunter2"
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login me password hunter2\n")
    with pytest.raises(JaxwrightError, match="certificate is not trusted"):
        releases.look_up(Context(), None)
    trust(how, tmp_path, monkeypatch, certificate)

    context = Context()
    lock = releases.look_up(context, None)
    assert {wheel.file: wheel.sha256 for wheel in lock.wheels} == served.hashes
    wheels.prepare(context, lock.wheels[1])
    environment = Environment.create(context, Path(sys.executable), tmp_path / "env")
    assert environment.resolve(["jax==9.0"]) == {"jax": "jax==9.0"}
    command = [*pip.PIP, "download", "jax==9.0", f"--dest={tmp_path}"]
    assert not pip.run(
        context, command, tmp_path, pip.Settings.of(context).for_pip_download()
    ).status

    (served.folder / "conda-forge").write_bytes(b"package")  # Served for any path of the channel.
    package = CondaPackage("a-1-0.conda", sha256_of(served.folder / "conda-forge"), "noarch", 7)
    conda.download(context, CondaLock("a", "1", ("a",), (package,)), tmp_path / "channel")
    assert (tmp_path / "channel/noarch/a-1-0.conda").read_bytes() == b"package"


def test_pips_proxy_reaches_uv_and_our_listings(served, tmp_path):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{dead.getsockname()[1]}"
        with (tmp_path / "pip.conf").open("a") as file:
            file.write(f"[install]\nproxy = {proxy}\nfind-links = served missing\n")
        with pytest.raises(UnreachableError):
            index.list_files(Context(), ["jax"], served.url)
    variables = uv.variables(Context())
    assert (variables["HTTPS_PROXY"], served.requests) == (proxy, [])
    assert variables["UV_FIND_LINKS"] == served.folder.as_uri()


def test_neither_constraints_nor_our_own_builds_displace_a_locked_file(
    served, tmp_path, monkeypatch
):
    wheel(tmp_path / "dist", "jax", "9.0+1.jw0123")
    (tmp_path / "dist/jaxlib-9.0-py3-none-any.whl").write_bytes(b"rebuilt under the same name")
    (tmp_path / "constraints.txt").write_text("jax==1\njaxlib==1\n")
    monkeypatch.setenv("PIP_CONSTRAINT", "constraints.txt")
    monkeypatch.setenv("PIP_FIND_LINKS", "dist")
    monkeypatch.setenv("PIP_TRUSTED_HOST", "127.0.0.1")
    context = Context()
    for version in (None, Version("9.0")):
        assert {
            w.file: w.sha256 for w in releases.look_up(context, version).wheels
        } == served.hashes
    for locked in (LockedWheel(*item) for item in served.hashes.items()):
        wheels.prepare(context, locked)
        assert sha256_of(wheels.path_of(context, locked)) == locked.sha256


def test_one_pip_downloads_several_wheels_and_names_the_one_that_fails(served, monkeypatch, capsys):
    monkeypatch.setenv("PIP_TRUSTED_HOST", "127.0.0.1")
    context = Context(Console(verbose=True))
    jax, jaxlib = (LockedWheel(*item) for item in served.hashes.items())
    wheels.prepare(context, jax, jaxlib)
    assert capsys.readouterr().out.count("pip_worker.py download") == 1
    assert all(sha256_of(wheels.path_of(context, w)) == w.sha256 for w in (jax, jaxlib))

    wheels.path_of(context, jax).unlink()
    wrong = LockedWheel(jaxlib.file, "0" * 64)
    with pytest.raises(JaxwrightError, match=f"Could not download {jaxlib.file}: its SHA-256"):
        wheels.prepare(context, jax, wrong)
    assert not wheels.path_of(context, wrong).exists()


def test_a_listing_has_hashes_upload_times_and_yanks(served, monkeypatch):
    monkeypatch.setenv("PIP_TRUSTED_HOST", "127.0.0.1")
    files = [
        {
            "filename": "jax-1.0+1-py3-none-any.whl",
            "url": "jax-1.0%2B1-py3-none-any.whl",
            "hashes": {"sha256": "AB"},
            "upload-time": "2026-01-02T03:04:05Z",
            "yanked": "broken",
        },
        {"filename": "jax-2.0.tar.gz", "url": "file:///jax-2.0.tar.gz", "hashes": {}},
    ]
    served.json = {"jax": json.dumps({"files": files}).encode()}
    listed = index.list_files(Context(), ["jax", "absent"], served.url)
    (file,) = listed["jax"]  # A server may not point at a file on this disk.
    assert (str(file.version), file.sha256, file.is_yanked) == ("1.0+1", "ab", True)
    assert (file.uploaded.isoformat(), listed["absent"]) == ("2026-01-02T03:04:05+00:00", [])


@pytest.mark.parametrize("status", [403, 503])
def test_a_server_that_answers_with_an_error_has_been_reached(served, monkeypatch, status):
    monkeypatch.setenv("PIP_TRUSTED_HOST", "127.0.0.1")
    served.errors = [status]
    with pytest.raises(JaxwrightError, match=rf"\({status}\)") as raised:
        index.list_files(Context(), ["jax"], served.url)
    assert not isinstance(raised.value, UnreachableError)


def test_a_toolchain_on_a_file_system_with_no_locks_names_the_path(tmp_path, monkeypatch):
    refuse = f"import fcntl\ndef no(*_): raise OSError({errno.ENOLCK}, '')\nfcntl.flock = no\n"
    monkeypatch.setattr(conda, "_START_WORKER", refuse + conda._START_WORKER)
    context = Context(cache=tmp_path)
    with pytest.raises(JaxwrightError, match=r"(?s)toolchains.*no file locks.*JAXWRIGHT_CACHE_DIR"):
        conda.install(context, CondaLock("a", "1", ("a",), ()))


def test_pip_is_asked_for_its_settings_once_by_many_threads(monkeypatch):
    context, asked, ask = Context(), [], pip.ask
    monkeypatch.setattr(pip, "ask", lambda *words: asked.append(words) or ask(*words))
    context.children.in_parallel([lambda: pip.Settings.of(context)] * 3)
    assert len(asked) == 1
