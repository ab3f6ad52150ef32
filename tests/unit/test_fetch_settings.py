"""Locks, and the user's settings that downloads go through."""

import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from jaxwright.bazel.workspace import BUNDLED_LOCKS
from jaxwright.downloads import condarc, relocation
from jaxwright.downloads.failures import download_failure
from jaxwright.downloads.locks import LockedWheel, Locks, ReleaseLock
from jaxwright.downloads.pins import merged_with_earlier
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.host.context import Context

HASHES = st.binary(min_size=32, max_size=32).map(bytes.hex)


@given(hashes=st.dictionaries(st.integers(11, 20), HASHES))
def test_a_release_lock_round_trips(tmp_path_factory, hashes):
    wheels = [LockedWheel(f"jaxlib-9.0-cp3{n}-none-any.whl", h) for n, h in sorted(hashes.items())]
    lock, folder = ReleaseLock("9.0", "ab", "==9.0", tuple(wheels)), tmp_path_factory.mktemp("l")
    (folder / lock.file_name).write_text(lock.dumps())
    assert Locks.read([folder]).find_release(Version("9.0")) == lock


def test_bundled_locks_hold_no_url():
    texts = [path.read_text() for path in BUNDLED_LOCKS.glob("*.json")]
    assert len(texts) >= 7
    assert not any("://" in text for text in texts)


@pytest.mark.parametrize(
    "wheels",
    [{"../jaxlib-9.0-py3-none-any.whl": "0" * 64}, {"jaxlib-9.0-py3-none-any.whl": ""}, []],
)
def test_a_damaged_lock_is_named(tmp_path, wheels):
    fields = {
        "schema": 1,
        "version": "9.0",
        "commit": "",
        "jax_requires_jaxlib": "",
        "wheels": wheels,
    }
    (tmp_path / "jax-9.0.json").write_text(json.dumps(fields))
    with pytest.raises(UsageError, match=r"jax-9\.0\.json is damaged"):
        Locks.read([tmp_path]).find_release(Version("9.0"))


def test_locking_again_never_moves_a_pin():
    file = Locks.read([BUNDLED_LOCKS]).find_release(Version("0.10.2")).wheels[0].file
    with pytest.raises(JaxwrightError, match="not the file that is pinned"):
        merged_with_earlier(
            ReleaseLock("0.10.2", "", "", (LockedWheel(file, "0" * 64),)),
            Locks.read([BUNDLED_LOCKS]),
        )


def conda_settings(tmp_path, content, **environment):
    (tmp_path / ".condarc").write_bytes(content)
    return condarc.read({"HOME": str(tmp_path), **environment})


@pytest.mark.parametrize(
    "content",
    [
        b"channel_alias: http://mirror/conda/",
        b"\xef\xbb\xbf# ours\r\ncustom_channels:\r\n  conda-forge: http://mirror/conda\r\n",
        b"channels: [defaults, 'http://mirror/conda/conda-forge']\nproxy_servers:\n",
        "mirrored_channels: {conda-forge: ['http://mirror/conda/conda-forge']}".encode("utf-16"),
    ],
)
def test_a_conda_mirror_is_used(tmp_path, content):
    assert conda_settings(tmp_path, content).channel == "http://mirror/conda/conda-forge"


def test_condas_proxy_and_certificates_are_used(tmp_path):
    settings = conda_settings(tmp_path, b"ssl_verify: /ca.pem\nproxy_servers: {https: 'http://p'}")
    proxies = {"https_proxy": "http://p", "HTTPS_PROXY": "http://p"}
    assert settings.environment == {**proxies, "SSL_CERT_FILE": "/ca.pem"}
    assert settings.verify_certificates
    assert not conda_settings(tmp_path, b"", CONDA_SSL_VERIFY="False").verify_certificates


def test_a_broken_condarc_is_named_but_not_quoted(tmp_path):
    with pytest.raises(UsageError, match=r"\.condarc is not valid YAML at line 2") as raised:
        conda_settings(tmp_path, b"a: b\nhunter2: c: d")
    assert "hunter2" not in str(raised.value)


@given(st.lists(st.sampled_from([b"/old/place", b"/lib", b":", b"\0"])).map(b"".join))
def test_relocating_a_binary_moves_nothing(content):
    file = io.BytesIO(content)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(relocation, "CHUNK", 16)  # So that matches straddle chunks.
        relocation.replace_in_c_strings(file, b"/old/place", b"/new")
    strings = [s.replace(b"/old/place", b"/new").ljust(len(s), b"\0") for s in content.split(b"\0")]
    assert file.getvalue() == b"\0".join(strings)


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("Could not fetch URL x: 403 Client Error: Forbidden for url", "refused access (403)"),
        ("ResponseError('too many 500 error responses')", "answered with an error (500)"),
        ("OSError('Tunnel connection failed: 407 Proxy Auth')", "proxy asks for credentials"),
        ("Downloading x-500.whl (403 kB)", "does not have it"),
    ],
)
def test_the_true_cause_comes_before_pips_own_conclusion(said, cause):
    output = f"{said}\nERROR: No matching distribution found for x"
    assert cause in download_failure(Context(), "x", output, "folder").message
