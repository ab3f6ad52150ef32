"""A contributor's day on JAX's main branch: nightlies as bases, through to a running JAX."""

import json
import re
import uuid
import zipfile

import pytest

import jax_skeleton
from harness import (
    CUDA,
    ONE_GPU,
    RELEASE,
    Environment,
    hashes_in,
    official,
    one_error,
    pinned_bazel,
    run,
    wheels_in,
)
from jax_checkouts import NEXT, write
from jaxwright.host.files import sha256_of
from nightly_index import NightlyIndex

NIGHTLY = f"{NEXT}.dev20261222"

REPORT = """
import ctypes, jax, jaxlib, pathlib
marker = pathlib.Path(jaxlib.__path__[0]).with_name("jax_cuda12_plugin") / "marker.so"
if marker.exists():
    (function := ctypes.CDLL(str(marker)).cuda_marker).restype = ctypes.c_char_p
    print(function().decode())
print(jax.__file__, getattr(jaxlib, "EDITED", None), jax.numpy.ones(2).sum())
"""
SETUP_PY = f"""
from setuptools import setup
needs = ["jaxlib>={RELEASE},<={NEXT}", "ml_dtypes", "numpy", "opt_einsum", "scipy"]
setup(name="jax", version="{NEXT}.dev1", packages=["jax"], install_requires=needs)
"""


def forget_nightlies(store):
    for path in (*store.glob(f"locks/jax-{NEXT}.*"), *store.glob(f"bases/*/*-{NEXT}.*")):
        path.unlink()


@pytest.fixture(scope="module")
def index(jax_checkouts, small_set, home, store, tmp_path_factory):
    """The 21st has a wrong hash, the 22nd is whole, the 23rd is missing and the 24th lacks PJRT."""
    jax, jax_wheel = jax_checkouts("workspace"), wheels_in(home)["jax"]
    forget_nightlies(store)  # A cache folder that is kept has another run's.
    jax.reset()
    jax.git("switch", "--detach", "main")
    with zipfile.ZipFile(jax_wheel) as wheel:
        wheel.extractall(jax.root, [name for name in wheel.namelist() if name.startswith("jax/")])
    jax.edit("jax/version.py", f'_version = "{RELEASE}"', f'_version = "{NEXT}"')
    jax.edit("jax/version.py", f"str = '{RELEASE}'", "str = None")
    write(jax.root, {"setup.py": SETUP_PY})
    small = wheels_in(small_set)
    whole = {"jax": jax_wheel, **small, "jaxlib": official("jaxlib")}
    with NightlyIndex(tmp_path_factory.mktemp("nightlies")).served() as index:
        for day, wheels in [(21, {**whole, **small}), (22, whole), (24, {"jax": jax_wheel})]:
            write(jax.root, {"third_party/xla/revision.bzl": f"# {day}"})
            jax.commit()
            index.add(
                f"{NEXT}.dev202612{day}", jax.git("rev-parse", "HEAD").strip(), wheels.values()
            )
        index.hashes[index.file(f"jaxlib-{NEXT}.dev20261221")] = "0" * 64
        jax.git("tag", "--force", "nightly", "HEAD~")
        yield index


@pytest.fixture
def main(jax, index, monkeypatch):
    monkeypatch.setenv("JAXWRIGHT_NIGHTLY_INDEX", index.url)
    jax.git("switch", "--detach", "nightly")
    jax.git("update-ref", "refs/remotes/origin/main", "HEAD")
    yield jax
    jax.git("update-ref", "-d", "refs/remotes/origin/main")


def test_a_python_edit_and_then_a_kernel_edit(checkout, main, index, stock_jax, tmp_path):
    def build():
        flags = (*CUDA, ONE_GPU, f"--install={user.root}")
        return checkout.build(tmp_path, *flags, cwd=main.root, env={"JAX_PLATFORMS": "cpu"})

    user = Environment.create(stock_jax, "ml_dtypes", "numpy", "opt_einsum", "scipy")
    commit = main.git("rev-parse", "HEAD").strip()
    write(
        main.root, {"jaxlib/init.py": (main.root / "jaxlib/init.py").read_text() + "EDITED = 1\n"}
    )
    output = build()
    assert "jaxlib: nightly (only Python changed: jaxlib/init.py)" in output
    assert f"The nightly {NIGHTLY} is from JAX's commit {commit}." in output
    assert "Compiling JAX" not in output
    assert {name for name in index.downloads() if not name.startswith("jax-")} == {
        f"{name}-{NIGHTLY}" for name in wheels_in(tmp_path)
    }
    manifest = json.loads((tmp_path / "jaxwright-manifest.json").read_text())
    assert {(entry["origin"], entry["commit"]) for entry in manifest["wheels"]} == {
        ("nightly", commit)
    }
    run("sh", "-c", re.search(r"checkout's jax, once:\n(.*)", output)[1])
    assert "nvidia-cuda-runtime-cu12" in user.pip("list")
    running = f"{main.root}/jax/__init__.py 1 2.0\n"
    assert user.script(REPORT, JAX_PLATFORMS="cpu").endswith(running)

    index.requests.clear()
    main.edit("jaxlib/cuda/marker.cu", "original", "edited")
    output = build()
    assert "jax-cuda12-plugin: source (jaxlib/cuda/marker.cu changed)" in output
    assert output.count("already installed") == 2
    assert "`import jax` works, and runs the checkout's code." in output
    assert [name.split("-")[1].split("+")[0] for name in hashes_in(tmp_path)] == [NIGHTLY] * 3
    assert user.script(REPORT, JAX_PLATFORMS="cpu").endswith(f"edited\n{running}")
    assert "No broken requirements" in user.pip("check")
    assert index.requests == []


@pytest.mark.thorough
def test_with_no_checkout_that_days_jax_serves(checkout, main, index, tmp_path):
    output = checkout.run("--base_version=nightly", cwd=tmp_path)
    assert "dev20261224 has no jaxlib" in output
    assert re.search(rf"First install:\n +pip install .*/jax-{re.escape(NIGHTLY)}-py3", output)
    assert "pass  runtime.kernel" in checkout.run("smoke", "--only=runtime.kernel", cwd=tmp_path)
    refusal = checkout.run(f"--base_version={NEXT}.dev20261221", cwd=tmp_path, status=1)
    assert "its SHA-256 is not the pinned one" in one_error(refusal)


@pytest.mark.thorough
def test_fetch_carries_a_nightly_and_a_release_names_it(checkout, main, index, store, tmp_path):
    flags = ("--wheels=jax-cuda-pjrt", f"--jax_source={main.root}", "--nosmoke")
    checkout.run("fetch", "release", *flags, cwd=tmp_path)
    forget_nightlies(store)
    index.requests.clear()
    checkout.run("release", *flags, "--offline", cwd=tmp_path)
    assert index.requests == []
    commit = main.git("rev-parse", "HEAD").strip()
    statement = json.loads((tmp_path / "dist/provenance.intoto.json").read_text())
    inputs = statement["predicate"]["buildDefinition"]["resolvedDependencies"]
    assert inputs[0]["annotations"]["origin"] == "nightly"
    assert {"name": f"JAX {NIGHTLY}", "digest": {"gitCommit": commit}} in inputs
    assert commit in (tmp_path / "dist/summary.md").read_text()


@pytest.mark.thorough
def test_a_bazel_that_conda_forge_lacks_comes_from_its_own_site(checkout, jax, tmp_path):
    """The pinned Bazel stands in for the download, behind a script that has another number."""
    site, name = tmp_path / "site/7.99.0", "bazel-7.99.0-linux-x86_64"
    script = f'#!/bin/sh\necho {uuid.uuid4()} > "{tmp_path}/used"\nexec "{pinned_bazel()}" "$@"\n'
    write(site, {name: script})
    jax.edit(".bazelversion", "7.7.1", "7.99.0")
    flags = (f"--jax_source={jax.root}", "--wheels=jax", f"--output_path={tmp_path}")
    env = {"BAZELISK_BASE_URL": site.parent.as_uri()}

    write(jax.root, {"build/tools/utils.py": jax_skeleton.build_script("7.99.0")})
    assert "its SHA-256 is not the pinned one" in one_error(checkout.run(*flags, env=env, status=1))
    write(
        jax.root,
        {"build/tools/utils.py": jax_skeleton.build_script("7.99.0", sha256_of(site / name))},
    )
    output = checkout.run(*flags, "--dry_run", env=env)
    assert f"Bazel 7.99.0 would be downloaded from {site.as_uri()}/{name}" in output
    checkout.run(*flags, env=env)
    assert (tmp_path / "used").exists()

    # The checkout has the release's number, so that its jax is labelled with just a +.
    with zipfile.ZipFile(wheels_in(tmp_path)["jax"]) as wheel:
        exec(wheel.read("jax/version.py"), version := {})
    assert version["__version_info__"] == tuple(map(int, RELEASE.split(".")))
    assert version["__version__"] == f"{RELEASE}+selfbuilt"
