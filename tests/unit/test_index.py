"""`release --index`. The integration tests have real installers read it."""

import hashlib
import itertools
import json
import os
import shutil
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urljoin

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

import fake_bazel
from fake_wheels import base_wheel, info_of, jax_wheel
from jaxwright import api
from jaxwright.host import swap
from jaxwright.host.context import Context
from jaxwright.host.files import sha256_of
from jaxwright.release.index import labels, pages, records
from jaxwright.release.index.records import ListedWheel, Release

pytestmark = pytest.mark.processes

SITE = Path("the site")
MAC = "cp311-cp311-macosx_11_0_arm64"
CUDA = ("jax-cuda12-pjrt", "jax-cuda12-plugin")


def write_bases(version, tag=None, names=("jaxlib", *CUDA)):
    folder = Path("bases", version, tag or "linux")
    jax_wheel(folder, version)
    for name in names:
        native = {"jaxlib/native.so", "jax_cuda12_plugin/native.so"}
        native |= {"jax_plugins/xla_cuda12/native.so"}
        base_wheel(folder, name, version, tag, dict.fromkeys(native))
    return folder


@pytest.fixture
def release(workspace, monkeypatch):
    fake_bazel.install(monkeypatch.setattr)
    linux = write_bases("0.10.2")

    def run(change, into="jax", **flags):
        Path(f"{change} {into}", into).mkdir(parents=True, exist_ok=True)
        Path(f"{change} {into}", into, "mine.py").write_text(change)
        flags = {"index": SITE, "base_wheels": linux, "python_version": "3.11", **flags}
        return api.release(overlay=f"{change} {into}", smoke=False, **flags)

    return run


def version(result):
    return Version(result.wheels[0].version)


def state(folder=SITE):
    files = (
        Path(parent, n) for parent, _, names in os.walk(folder, followlinks=True) for n in names
    )
    return {p: (sha256_of(p), p.stat().st_mtime_ns) for p in files if ".jaxwright" not in p.parts}


def links_in(page):
    found = []

    class Anchors(HTMLParser):
        def handle_starttag(self, tag, attrs):
            found.extend([dict(attrs)] * (tag == "a"))

    Anchors().feed(page)
    return found


def listed(project):
    """The versions on a project's page, having checked all that each link claims."""
    page, versions = SITE / "simple" / project / "index.html", []
    for link in links_in(page.read_text()) if page.exists() else ():
        path, _, digest = unquote(urljoin(f"/simple/{project}/", link["href"])).partition(
            "#sha256="
        )
        wheel = SITE / path[1:]
        metadata = Path(f"{wheel}.metadata").read_bytes()
        assert (sha256_of(wheel), metadata.decode()) == (digest, info_of(wheel, "METADATA"))
        assert link["data-core-metadata"] == f"sha256={hashlib.sha256(metadata).hexdigest()}"
        assert link.get("data-requires-python") == (">=3.11" if project == "jax" else None)
        versions.append(Version(wheel.name.split("-")[1]))
    return versions


def test_each_release_sorts_higher_and_changes_no_earlier_one(release):
    versions, kept = [], {}
    for change in "abcdefghijk":
        versions.append(version(release(change)))
        now = state(SITE / "releases")
        assert now.items() > kept.items()
        kept = now
    assert listed("jax") == listed("jaxlib") == versions == sorted(set(versions))
    assert versions[0] > Version("0.10.2+jwffffffffff")
    first = SITE / "releases" / str(versions[0])
    for line in (first / "SHA256SUMS").read_text().splitlines():
        assert sha256_of(first / line[66:]) == line[:64]
    for name in ("provenance.intoto.json", "report.json", "junit.xml"):
        assert (first / name).stat().st_size
    pins = (SITE / "simple/constraints.txt").read_text()
    assert pins == f"jax=={versions[-1]}\njaxlib=={versions[-1]}\n"
    assert len(list(SITE.glob(".jaxwright/*"))) == 1


def test_the_same_contents_add_nothing_whatever_their_date(release, monkeypatch):
    first = release("a")
    before = state()
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1800000000")
    again = release("a", output_path="elsewhere")
    assert [wheel.sha256 for wheel in again.wheels] == [wheel.sha256 for wheel in first.wheels]
    assert state() == before


def test_going_back_to_earlier_contents_says_how_to_ship_them(release):
    first, second = version(release("a")), version(release("b"))
    result = release("a")
    assert (version(result), listed("jax")) == (first, [first, second])
    assert f"jaxwright yank {second}\n" in result.warnings[0]
    suffix = result.warnings[0].partition("--version_suffix=")[2]
    third = version(release("a", version_suffix=suffix))
    assert listed("jax") == [first, second, third]
    assert not release("a").warnings


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"version_suffix": "+5"}, "published already, with other contents"),
        ({"version_suffix": "+4"}, r"sorts below the published 0\.10\.2\+5"),
        ({"version_suffix": "+team.9"}, "sorts below"),
        ({"version_suffix": ".dev9"}, "does not sort above JAX's own"),
        ({"release": True}, "does not sort above JAX's own"),
        ({"output_path": SITE}, "is a package index"),
        ({"output_path": SITE / "releases/0.10.2+5"}, "output folder is part of --index"),
        ({"index": "https://example.invalid/simple"}, "takes a folder"),
        ({"index_url": "https://me:hunter2@example.invalid"}, "^--index_url[^2]*$"),
        ({"budget": "1kB"}, "size.budget"),
    ],
    ids=range(10),
)
def test_what_is_refused_leaves_the_index_as_it_was(release, flags, said):
    release("a", version_suffix="+5")
    before = state()
    with pytest.raises(api.JaxwrightError, match=said):
        release("b", **flags)
    assert state() == before


def test_a_version_gains_another_machines_wheels_and_nothing_else(release):
    mac = write_bases("0.10.2", MAC, ["jaxlib"])
    for_mac = {"version_suffix": "+1", "target_cpu": "darwin_arm64", "base_wheels": mac}
    release("a", version_suffix="+1")
    with pytest.raises(api.UsageError, match="with other contents"):
        release("b", **for_mac)
    release("a", **for_mac)
    release("a", **for_mac)
    assert (len(listed("jax")), len(listed("jaxlib")), len(records.read(SITE))) == (1, 2, 2)
    with pytest.raises(api.UsageError, match="with other wheels"):
        release("a", version_suffix="+1", wheels="jaxlib,jax-cuda-plugin")


def test_a_jax_that_is_no_longer_changed_replaces_the_earlier_one(release):
    release("a", wheels="jaxlib,jax-cuda-plugin")
    result = release("b", into="jaxlib")
    assert listed("jax")[-1] == version(result)
    assert "has no wheel for jax-cuda12-plugin" in result.warnings[0]


def test_a_release_that_gains_jax_says_so_and_how_to_go_back(release):
    first = version(release("a", into="jaxlib"))
    assert "adds jax" in release("b").warnings[0]
    back = tomllib.loads(Path("dist/summary.md").read_text().split("```toml")[2].split("```")[0])
    assert back["project"]["dependencies"] == ["jax==0.10.2", f"jaxlib=={first}"]


def test_a_release_that_leaves_a_machine_behind_says_so(release):
    release("a", target_cpu="darwin_arm64", base_wheels=write_bases("0.10.2", MAC, ["jaxlib"]))
    assert "no wheel for Python 3.11 on darwin_arm64" in release("b").warnings[0]
    assert not release("c").warnings


def test_an_older_jax_is_released_beside_a_newer_one(release):
    newer = version(release("a", base_wheels=write_bases("0.11.2")))
    older = version(release("a"))
    assert f"jax=={newer}\n" in (SITE / "simple/constraints.txt").read_text()
    assert f"jax=={older}\n" in (SITE / "simple/constraints-0.10.2.txt").read_text()
    summary = Path("dist/summary.md").read_text()
    assert "constraints-0.10.2.txt" in summary
    assert f'"jax=={older}"' in summary.split("```toml")[1]


def test_the_recipes_name_every_wheel_and_pin_an_official_jax(release):
    release("a", into="jaxlib", wheels="jaxlib,jax-cuda-plugin", index_url="http://127.0.0.1:9/b")
    summary = Path("dist/summary.md").read_text()
    project = tomllib.loads(summary.partition("```toml\n")[2].partition("```")[0])
    wanted = ["jax==0.10.2", "jax-cuda12-plugin[with-cuda]", "jaxlib"]
    assert project["project"]["dependencies"] == wanted
    assert list(project["tool"]["uv"]["sources"]) == ["jax-cuda12-plugin", "jaxlib"]
    assert "-c http://127.0.0.1:9/b/simple/constraints.txt" in summary


def test_a_folder_that_was_an_output_folder_keeps_its_release(release):
    first = release("a", index=None, output_path=SITE)
    second = version(release("b"))
    assert listed("jax") == [version(first), second]
    assert all(sha256_of(wheel.path) == wheel.sha256 for wheel in first.wheels)


def test_what_is_not_ours_is_kept(release):
    (SITE / "simple/tool").mkdir(parents=True)
    with pytest.raises(api.UsageError, match="was not made by jaxwright"):
        release("a")
    shutil.rmtree(SITE)
    release("a")
    (SITE / "simple/tool").mkdir()
    (SITE / "simple/tool/index.html").write_text("mine")
    release("b")
    assert (SITE / "simple/tool/index.html").read_text() == "mine"
    assert {"href": "tool/"} in links_in((SITE / "simple/index.html").read_text())


def test_damage_is_named_and_not_written_over(release):
    folder = SITE / "releases" / str(version(release("a")))
    next(folder.glob("jax-*.whl")).write_text("")
    with pytest.raises(api.JaxwrightError, match="not the file that was published"):
        release("a")
    (folder / "release.json").write_text('{"schema": 1}')
    with pytest.raises(api.UsageError, match=r"release\.json is damaged"):
        release("b")


class Killed(BaseException):
    pass


@pytest.mark.parametrize("can_exchange", [True, pytest.param(False, marks=pytest.mark.thorough)])
def test_after_a_kill_at_any_step_readers_see_whole_releases(release, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(swap, "_exchange", lambda *_: False)
    first = version(release("a"))
    assert (SITE / "simple").is_symlink() != can_exchange
    shutil.copytree(SITE, "saved", symlinks=True)

    for step in itertools.count():
        calls = itertools.count()

        def dying(real, step=step, calls=calls):
            def call(*args, **options):
                # Once it is dead it cleans nothing up.
                if str(SITE) in str(args) and ".part" not in str(args) and next(calls) >= step:
                    raise Killed
                return real(*args, **options)

            return call

        shutil.rmtree(SITE)
        shutil.copytree("saved", SITE, symlinks=True)
        with monkeypatch.context() as patch:
            for name in ("rename", "replace", "symlink"):
                patch.setattr(os, name, dying(getattr(os, name)))
            for name in ("copyfile", "rmtree"):
                patch.setattr(shutil, name, dying(getattr(shutil, name)))
            try:
                release("b")
                break
            except Killed:
                pass
        assert listed("jax") == listed("jaxlib")
        assert listed("jax")[0] == first
        second = version(release("b"))
        assert listed("jax") == listed("jaxlib") == [first, second]
    assert step > 10


def test_jobs_at_once_take_turns(release, monkeypatch):
    ready, opened = threading.Barrier(3, timeout=60), Context.locked

    def locked(context, lock_file, what):
        if what == SITE.absolute():
            ready.wait()
        return opened(context, lock_file, what)

    monkeypatch.setattr(Context, "locked", locked)
    with ThreadPoolExecutor(3) as pool:
        versions = list(pool.map(lambda job: version(release(job, output_path=job)), "abc"))
    assert listed("jax") == listed("jaxlib") == sorted(versions)
    assert sorted(version.local[0] for version in versions) == ["1", "2", "3"]


def test_a_dry_run_makes_no_index(release):
    release("a", dry_run=True)
    assert not SITE.exists()
    assert "there is no --index" in str(
        release("a", index=None, index_url="http://127.0.0.1:9").notes
    )


@given(st.lists(st.from_regex(r"[0-9a-z]{1,3}(\.[0-9a-z]{1,3})?", fullmatch=True)))
def test_the_next_label_sorts_above_any_others(chosen):
    wheels = (ListedWheel(f"jax-1+{label}-py3-none-any.whl", "", "", "", label) for label in chosen)
    releases = [Release("", "1", (wheel,)) for wheel in wheels]
    label = labels.automatic(releases, ["other contents"], "jw0")
    assert all(Version(f"1+{label}") > release.version for release in releases)


@given(st.text(st.characters(min_codepoint=32, exclude_categories=["Cs", "Cc"]), min_size=1))
def test_a_link_keeps_its_text(text):
    (link,) = links_in(pages.link("", text, "0", text))
    assert (unquote(link["href"]), link["data-requires-python"]) == (f"{text}#sha256=0", text)


def test_the_stored_sample():
    folder = Path(__file__).parent / "stored/schema-1/index"
    (release,) = records.read(folder)
    assert release.yanked is None
    assert [wheel.project for wheel in release.wheels] == ["jaxlib", "jax"]


def test_a_yanked_release_keeps_its_files_and_is_not_published_again(release):
    good, bad = version(release("a")), version(release("b"))
    files = state(SITE / "releases")
    Path("jaxwright.toml").write_text(f'[release]\nindex = "{SITE}"')
    assert api.yank("0.10.2+2", reason='It breaks "flax"') == str(bad)
    links = links_in((SITE / "simple/jax/index.html").read_text())
    assert [link.get("data-yanked") for link in links] == [None, 'It breaks "flax"']
    assert all(link["data-upload-time"].endswith("Z") for link in links)
    assert f"jax=={good}\n" in (SITE / "simple/constraints.txt").read_text()
    assert state(SITE / "releases") == files
    for flags in ({}, {"version_suffix": "+9"}):
        with pytest.raises(api.UsageError, match=r"was yanked \(It breaks"):
            release("b", **flags)
    assert not release("a").warnings
    assert version(release("c")).local.startswith("3.")

    api.yank(str(bad), undo=True)
    assert "data-yanked" not in (SITE / "simple/jax/index.html").read_text()
    with pytest.raises(api.UsageError, match=r"no release 0\.10\.2\+7"):
        api.yank("0.10.2+7")


def test_with_every_release_yanked_the_constraints_name_the_official_wheels(release):
    api.yank(str(version(release("a"))), index=SITE)
    assert (SITE / "simple/constraints.txt").read_text() == "jax===0.10.2\njaxlib===0.10.2\n"


def test_an_index_of_the_first_schema_takes_a_yank(tmp_path):
    shutil.copytree(Path(__file__).parent / "stored/schema-1/index", SITE)
    assert api.yank("0.12.1+1", index=SITE) == "0.12.1+1.jw342a07a30e"
    assert [release.yanked for release in records.read(SITE)] == [""]


def test_a_folder_that_lacks_a_served_release_is_refused(release):
    release("a")
    served = SITE.rename("served").absolute().as_uri()
    with pytest.raises(api.UsageError, match=r"lists 0\.10\.2\+1\.jw\w+, which the index folder"):
        release("b", index_url=served)
    assert not SITE.exists()


def test_a_newer_jax_loses_its_cuda_wheels_only_if_that_is_asked_for(release):
    release("a", wheels="jaxlib,jax-cuda-plugin")
    with pytest.raises(api.UsageError, match="fall back to the CPU"):
        release("a", base_wheels=write_bases("0.11.2"))
    release("a", base_wheels=write_bases("0.11.2"), enable_cuda=False)


def test_a_release_with_no_index_pins_its_wheels_to_each_other(release, monkeypatch):
    monkeypatch.setattr("jaxwright.release.release.run_audit", lambda *_, **__: api.Report(()))
    *_, kernels, _ = release("a", index=None, enable_cuda=True, json="out.json").wheels
    assert f"jax-cuda12-pjrt=={kernels.version}" in info_of(kernels.path, "METADATA")
    written = json.loads(Path("out.json").read_text())
    assert written["version"] == kernels.version
    assert {"name": kernels.path.name, "sha256": kernels.sha256} in written["files"]
