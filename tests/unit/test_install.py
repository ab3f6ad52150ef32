"""`--install` in real environments, with small wheels that stand in for JAX's."""

import shutil
import subprocess
import venv
import zipfile
from pathlib import Path

import pytest

import fake_bazel
from fake_wheels import base_wheel, jax_wheel
from jaxwright import api
from jaxwright.downloads import releases
from jaxwright.downloads.locks import LockedWheel, ReleaseLock

pytestmark = pytest.mark.processes

NO_SCRIPT = {"jaxlib-0.10.2.dist-info/entry_points.txt": None}
JAX = {"jax/__init__.py": "import jaxlib.client\n"}


def environment(name, *wheels):
    venv.create(name, symlinks=True)
    site = next(Path(name).glob("lib/*/site-packages"))
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)
    return site


def package(site, name, version, *requirements):
    (info := site / f"{name}-{version}.dist-info").mkdir()
    lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requirements)]
    (info / "METADATA").write_text("\n".join(lines))


def state(folder):
    files = (p for p in Path(folder).rglob("*") if p.is_file() and p.suffix != ".pyc")
    return {path: path.read_bytes() for path in files}


def overlay(text):
    Path("mine/jaxlib").mkdir(parents=True, exist_ok=True)
    Path("mine/jaxlib/client.py").write_text(text)
    return "mine"


@pytest.fixture
def site(workspace, monkeypatch):
    fake_bazel.install(monkeypatch.setattr)
    jaxlib = base_wheel("bases", files={"jaxlib/client.py": "x = 1\n", **NO_SCRIPT})
    return environment("env", jaxlib, jax_wheel("stock", files=JAX))


def install(into="env", **flags):
    return api.build(**{"base_wheels": "bases", "install": into, **flags})


def test_the_default_base_is_the_environments_jax(workspace, monkeypatch):
    site = environment("env")
    package(site, "jax", "0.4.37", "jaxlib<=0.4.37,>=0.4.36")
    package(site, "jaxlib", "0.4.36+jw1")
    wheel = LockedWheel("jaxlib-0.4.36-py3-none-manylinux_2_27_x86_64.whl", "0" * 64)
    monkeypatch.setattr(releases, "look_up", lambda _, v: ReleaseLock(str(v), "", "", (wheel,)))
    assert "release 0.4.36" in api.plan(install="env").text
    assert "release 0.10.2" in api.plan(install="env", base_version="0.10.2").text


@pytest.mark.parametrize(
    ("installed", "said"),
    [
        (("flax", "1", "jaxlib<0.10.3"), "the installed flax needs jaxlib<0.10.3, not 0.10.3"),
        (("numpy", "1.26"), "jaxlib needs numpy>=2, not 1.26"),
        (("jax_cuda12_plugin", "0.10.2"), "jax-cuda12-plugin 0.10.2 does not fit jaxlib 0.10.3"),
        (("other", "1"), "the installed jax needs jaxlib<=0.10.2,>=0.10.1, not 0.10.3"),
    ],
)
def test_a_set_that_cannot_work_is_refused_first(site, installed, said):
    package(site, *installed)
    before = state("env")
    with pytest.raises(api.UsageError, match=said):
        install(base_wheels=base_wheel("newer", version="0.10.3"))
    assert state("env") == before
    assert not Path("dist").exists()


def test_a_label_or_a_suffix_is_no_conflict(site):
    assert install(version_suffix=".dev3").wheels[0].version == "0.10.2.dev3"


def test_a_build_that_breaks_the_import_is_taken_out_again(site):
    before = state("env")
    with pytest.raises(api.JaxwrightError, match=r"(?s)ZeroDivisionError.*back as it was"):
        install(overlay=overlay("1 / 0\n"))
    assert state("env") == before
    subprocess.run(["env/bin/python", "-c", "import jax"], check=True)


def test_an_environment_that_was_broken_before_still_gets_the_build(site):
    (site / "jax/__init__.py").write_text("import not_there\n")
    assert "and it did before" in install(overlay=overlay("x = 2\n")).warnings[0]
    assert (site / "jaxlib/client.py").read_text() == "x = 2\n"


def test_a_hand_edit_is_kept_and_named(site):
    (site / "jaxlib/client.py").write_text("x = 'mine'\n")
    assert "client.py.edited" in install().warnings[0]
    assert (site / "jaxlib/client.py.edited").read_text() == "x = 'mine'\n"
    assert not install(overlay=overlay("x = 2\n")).warnings


def test_a_linked_package_becomes_a_copy(site):
    mine, before = environment("linked"), state("env")
    for path in site.iterdir():
        (mine / path.name).symlink_to(path.absolute())
    install("linked", overlay=overlay("x = 2\n"))
    assert (mine / "jaxlib/client.py").read_text() == "x = 2\n"
    assert state("env") == before


def test_a_site_packages_that_is_another_environments_is_refused(site):
    shutil.rmtree(mine := environment("linked"))
    mine.symlink_to(site.absolute())
    with pytest.raises(api.UsageError, match="is a link into the environment"):
        install("linked")


def test_an_empty_dist_info_is_removed(site):
    (empty := environment("other") / "jaxlib-0.9.0.dist-info").mkdir()
    install("other")
    assert not empty.exists()
    assert empty.with_name("jaxlib").is_dir()
