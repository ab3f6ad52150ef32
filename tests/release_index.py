"""A package index on loopback, whose JAX releases are a few lines each and have upload times."""

import datetime
import json

from packaging.tags import sys_tags

from fake_wheels import write_zip
from jaxwright.host.files import sha256_of

NATIVE_TAG = str(next(sys_tags()))
#: Number N of these came out in month N of 2024. 0.2.1 uses the jaxlib of 0.2.0.
VERSIONS = ("0.1.0", "0.1.1", "0.1.2", "0.2.0", "0.2.1", "0.2.2", "0.3.0", "0.3.1")
#: The month in which each version of JAX's one dependency came out.
NUMBERS = {"1.0": 1, "1.1": 3, "2.0": 7, "2.1": 11, "2.2": 12}

JAX = """\
import os, types
import jaxlib, jaxlib.version, fakenum
from jax.version import __version__
assert jaxlib.version.__version__[:5] <= __version__[:5], "jaxlib is newer than jax"
CODE = {code!r}
config = types.SimpleNamespace(values={options!r}, meta={{}})
"""


def wheel(folder, name, version, files, requires=(), tag="py3-none-any"):
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.4\nName: {name}\nVersion: {version}\n"
    files = files | {
        f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {line}\n" for line in requires),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    folder.mkdir(exist_ok=True)
    return write_zip(folder / f"{name}-{version}-{tag}.whl", files, info)


def jax_files(version, code, commit=None):
    """`jax.CODE` and `jaxlib.CODE` say which code it is, whatever version it claims to be."""
    options = {"jax_new_way": code >= "0.2.2", "jax_old_switch": False, "jax_dump_all": False}
    return {
        "jax/__init__.py": JAX.format(code=code, options=options),
        "jax/version.py": f"__version__ = {version!r}\n_git_hash = {commit!r}\n",
    }


def jax_wheels(folder, version, jaxlib=None, commit=None):
    jaxlib = jaxlib or version
    yield wheel(folder, "jax", version, jax_files(version, version, commit), ["jaxlib", "fakenum"])
    files = {
        "jaxlib/__init__.py": f"CODE = {jaxlib!r}\n",
        "jaxlib/version.py": f"__version__ = {jaxlib!r}\n",
        "jaxlib/ballast": "x" * 1_000_000,
    }
    if jaxlib == version:
        yield wheel(folder, "jaxlib", version, files, tag=NATIVE_TAG)


def publish(index):
    pages = {}

    def add(path, month):
        uploaded = datetime.datetime(2024, month, 1).isoformat() + "Z"
        entry = {"filename": path.name, "url": f"../../files/{path.name}", "upload-time": uploaded}
        entry["hashes"] = {"sha256": sha256_of(path)}
        pages.setdefault(path.name.partition("-")[0].replace("_", "-"), []).append(entry)

    for month, version in enumerate(VERSIONS, 1):
        for path in jax_wheels(index.folder, version, "0.2.0" if version == "0.2.1" else None):
            add(path, month)
        for kind in ("plugin", "pjrt") if version < "0.3.1" else ():
            add(wheel(index.folder, f"jax_cuda13_{kind}", version, {}), month)
    for version, month in NUMBERS.items():
        add(wheel(index.folder, "fakenum", version, {"fakenum.py": f"CODE = {version!r}\n"}), month)
    add(wheel(index.folder, "jax", "0.2.2+1", {"jax/__init__.py": "raise OSError"}), 6)
    for version in ("1.0", "2.0"):
        files = {"addon.py": f"import fakenum\nassert fakenum.CODE[0] == {version[0]!r}\n"}
        add(wheel(index.folder, "addon", version, files, ["fakenum"]), NUMBERS[version])
    add(wheel(index.folder, "library", "1.0", {"library.py": ""}, ["jax>=0.3"]), 12)
    for name, files in pages.items():
        page = {"meta": {"api-version": "1.1"}, "name": name, "files": files}
        index.json[name] = json.dumps(page).encode()
