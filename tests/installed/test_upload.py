"""`release --upload_url`, against real index servers on loopback."""

import base64
import contextlib
import hashlib
import json
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

from fake_wheels import base_wheel, jax_wheel
from jaxwright import api
from jaxwright.cli import main
from jaxwright.release.upload import HostedIndex

PASSWORD = "hunter2 @/"


@contextlib.contextmanager
def serving(*command):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, "--host=127.0.0.1", f"--port={port}"], **quiet) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


@contextlib.contextmanager
def pypiserver(stock_jax, folder):
    """Even its listing needs the password."""
    programs = stock_jax.new("pypiserver[passlib]==2.4.*").parent
    digest = base64.b64encode(hashlib.sha1(PASSWORD.encode()).digest()).decode()
    (users := folder / "users").write_text(f"team:{{SHA}}{digest}\n")
    options = [f"--passwords={users}", "--authenticate=update,download,list", "--disable-fallback"]
    with serving(programs / "pypi-server", "run", folder, *options) as url:
        yield {"upload_url": url, "index_url": f"{url}/simple"}


@contextlib.contextmanager
def devpi(stock_jax, folder):
    programs, data = stock_jax.new("devpi-server>=6.14,<7").parent, f"--serverdir={folder / 'data'}"
    options = ["--no-root-pypi", f"--root-passwd={PASSWORD}"]
    subprocess.run([programs / "devpi-init", data, *options], check=True)
    with serving(programs / "devpi-server", data, "--offline-mode") as url:
        headers = dict.fromkeys(("Accept", "Content-Type"), "application/json")
        headers["X-Devpi-Auth"] = base64.b64encode(f"root:{PASSWORD}".encode()).decode()
        for path, body in (("team", {"password": PASSWORD}), ("team/jax", {"volatile": False})):
            data = json.dumps(body).encode()
            urllib.request.urlopen(
                urllib.request.Request(f"{url}/{path}", data, headers, method="PUT")
            ).close()
        yield {"upload_url": f"{url}/team/jax/", "index_url": f"{url}/team/jax/+simple/"}


@pytest.fixture
def release(request, stock_jax, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TWINE_USERNAME", "team")
    monkeypatch.setenv("TWINE_PASSWORD", PASSWORD)
    jax_wheel("bases")
    base_wheel("bases", files={"jaxlib/native.so": None})
    (tmp_path / "served").mkdir()
    with request.param(stock_jax, tmp_path / "served") as urls:
        settings = {**urls, "base_wheels": "bases", "python_version": "3.11", "layer": False}
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
        Path("jaxwright.toml").write_text("".join([*lines, "smoke = false"]))

        def run(change, **flags):
            Path(change, "jax").mkdir(parents=True, exist_ok=True)
            Path(change, "jax/mine.py").write_text(change)
            return (
                api.release(overlay=change, output_path=f"dist-{change}", **flags).wheels[0].version
            )

        yield run


@pytest.mark.parametrize(
    "release", [pypiserver, pytest.param(devpi, marks=pytest.mark.thorough)], indirect=True
)
def test_an_interrupted_upload_is_finished_and_the_next_is_an_upgrade(
    release, monkeypatch, capsys, store
):
    upload, uploaded = HostedIndex.upload, []

    def stopping(index, wheel):
        uploaded.append(wheel.name.partition("-")[0])
        if len(uploaded) == 2:
            raise KeyboardInterrupt
        upload(index, wheel)

    monkeypatch.setattr(HostedIndex, "upload", stopping)
    with pytest.raises(KeyboardInterrupt):
        release("a")
    first = release("a")
    assert uploaded == ["jaxlib", "jax", "jax"]
    assert first.startswith("0.10.2+1.jw")
    assert main(["release", "--overlay=a"]) == 0
    printed = capsys.readouterr().out
    assert "Nothing was uploaded" in printed
    assert f"jax=={first} jaxlib=={first}" in printed
    assert release("b").startswith("0.10.2+2.jw")
    assert not any("hunter2" in log.read_text() for log in store.glob("logs/*.log"))


@pytest.mark.thorough
@pytest.mark.parametrize("release", [pypiserver, devpi], indirect=True)
def test_a_number_that_another_runner_takes_is_an_error(release, monkeypatch):
    upload = HostedIndex.upload

    def overtaken(index, wheel):
        monkeypatch.setattr(HostedIndex, "upload", upload)
        release("other")
        upload(index, wheel)

    monkeypatch.setattr(HostedIndex, "upload", overtaken)
    with pytest.raises(api.JaxwrightError, match="Another runner has taken the number"):
        release("mine")
    assert release("mine").startswith("0.10.2+2.jw")
    monkeypatch.setenv("TWINE_PASSWORD", "wrong")
    with pytest.raises(api.JaxwrightError, match="credentials"):
        release("third")
