"""Choosing and pinning nightlies, with real Git and a real index of small wheels."""

import json
import os
import shlex
import socket
import subprocess
from dataclasses import replace

import pytest

import fake_executor
from fake_wheels import VERSION_PY, write_zip
from jaxwright import api
from jaxwright.downloads import releases
from jaxwright.downloads.locks import ReleaseLock
from jaxwright.errors import UsageError
from nightly_index import NightlyIndex

pytestmark = [pytest.mark.processes, pytest.mark.loopback]

NEXT = "0.10.3"


def day(number):
    return f"{NEXT}.dev202612{number:02}"


@pytest.fixture
def index(tmp_path, monkeypatch):
    def not_released(context, version):
        raise UsageError(f"The package index has no JAX {version}.")

    monkeypatch.setattr(releases, "look_up", not_released)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    with NightlyIndex(tmp_path / "served").served() as served:
        monkeypatch.setenv("JAXWRIGHT_NIGHTLY_INDEX", served.url)
        yield served


@pytest.fixture
def main(tree, index, tmp_path):
    """JAX's main branch, on which XLA's pin moves before each nightly."""
    metadata = "Name: jax\nVersion: 0.10.2\nRequires-Dist: jaxlib<=0.10.2,>=0.10.2\n"
    files = {
        "jax/version.py": VERSION_PY.format(release="0.10.2"),
        "jax-0.10.2.dist-info/METADATA": f"Metadata-Version: 2.4\n{metadata}",
        "jax-0.10.2.dist-info/WHEEL": "Wheel-Version: 1.0\nTag: py3-none-any\n",
    }
    tree.jax = write_zip(tmp_path / "jax-0.10.2-py3-none-any.whl", files, "jax-0.10.2.dist-info")
    (tree.root / "jax/version.py").write_text(f'_version = "{NEXT}"\n')
    tree.commit()

    def upstream(name="third_party/xla/revision.bzl", nightly=None, wheels=None):
        tree.write(name)
        tree.commit()
        tree.git("update-ref", "refs/remotes/origin/main", commit := tree.git("rev-parse", "HEAD"))
        if nightly:
            index.add(day(nightly), commit, [tree.jax, *(wheels or tree.bases)])
        return commit

    tree.upstream = upstream
    return tree


def planned(tree, **flags):
    return api.plan(
        **{"jax_source": tree.root, "enable_cuda": True, "python_version": "3.11", **flags}
    )


def origins(plan):
    return [wheel.origin for wheel in plan.wheels]


def test_the_nightly_of_the_trees_own_commit_is_found_whatever_the_dates_say(main, index, tmp_path):
    commits = [main.upstream(nightly=number) for number in range(1, 25) if number != 20]
    main.git("checkout", commits[4])
    plan = planned(main)
    assert origins(plan) == ["nightly"] * 3
    assert f"nightly {day(5)}" in plan.text
    assert plan.warnings == ()
    assert all(name.startswith("jax-") for name in index.downloads())
    assert len(index.downloads()) < 10
    assert not (tmp_path / "cache").exists()


def test_a_build_pins_its_nightly_and_then_needs_no_network(main, index, monkeypatch, capsys):
    fake_executor.install(monkeypatch.setattr)
    main.upstream(nightly=23)
    commit = main.upstream(nightly=24)
    main.upstream("jax/_src/api.py")
    main.write("jaxlib/init.py")
    flags = {"jax_source": main.root, "enable_cuda": True, "python_version": "3.11"}
    result = api.build(**flags, quiet=False)
    assert [wheel.reason for wheel in result.wheels][:2] == [
        "only Python changed: jaxlib/init.py",
        "nothing in it changed",
    ]
    assert f"The nightly is {day(24)}, at {commit}." in capsys.readouterr().out
    assert {name.partition("-")[2] for name in index.downloads() if name[:4] != "jax-"} == {day(24)}

    index.requests.clear()
    assert not [item for item in api.clean() if item.removed]
    main.upstream("docs/index.md")
    assert origins(api.build(**flags)) == ["nightly"] * 3
    main.write("jaxlib/gpu/solver.cc")
    assert origins(planned(main)) == ["nightly", "nightly", "source"]
    assert index.requests == []
    assert origins(planned(main, nightly_index="")) == ["source"] * 3


@pytest.mark.parametrize("wheels", [{}, {"enable_cuda": None, "wheels": "jax-cuda-plugin"}])
def test_a_kernel_edit_compiles_one_wheel_under_the_nightlys_version(main, wheels):
    main.upstream(nightly=24)
    main.git("switch", "--create", "mine")
    main.write("jaxlib/gpu/solver.cc")
    main.commit()
    plan = planned(main, **wheels)
    assert (origins(plan)[-1], origins(plan).count("source"), plan.warnings) == ("source", 1, ())
    assert "ML_WHEEL_VERSION_SUFFIX=.dev20261224+selfbuilt" in plan.text


@pytest.mark.thorough
def test_a_tree_past_every_nightly_is_told_how_to_get_back(main):
    main.upstream(nightly=23)
    main.upstream(nightly=24)
    main.upstream("jaxlib/jit.cc")
    main.upstream()
    main.write("jaxlib/gpu/solver.cc", "// committed\n")
    main.commit()
    main.write("jaxlib/init.py", "# not committed\n")
    before = main.git("rev-parse", "HEAD")
    plan = planned(main)
    assert origins(plan) == ["source"] * 3
    assert f"{NEXT}.dev0+<fingerprint>" in plan.text
    (warning,) = plan.warnings
    assert f"The nearest is {day(24)}" in warning
    assert "differs from it in jaxlib/jit.cc, third_party/xla/revision.bzl." in warning

    stale = planned(main, from_source="none")
    assert origins(stale) == ["nightly"] * 3
    assert all(wheel.reason.startswith("STALE") for wheel in stale.wheels)

    main.git("config", "user.name", "t")
    main.git("config", "user.email", "t@example.invalid")
    subprocess.run(warning.splitlines()[-1], shell=True, check=True)
    assert origins(planned(main)) == ["nightly", "nightly", "source"]
    assert "# not committed" in (main.root / "jaxlib/init.py").read_text()
    assert main.git("rev-parse", "main") == before


def test_a_nightly_that_is_newer_than_the_clone_is_not_trusted(main, index):
    index.add(day(24), "1" * 40, [main.jax, *main.bases])
    plan = planned(main)
    assert origins(plan) == ["source"] * 3
    assert shlex.split(plan.warnings[0].splitlines()[-1])[-3:] == ["fetch", "origin", "1" * 40]


def test_an_edit_that_reaches_everything_asks_no_index(main, index):
    main.upstream(nightly=24)
    main.write("third_party/xla/revision.bzl")
    plan = planned(main)
    assert (origins(plan), index.requests) == (["source"] * 3, [])
    assert plan.wheels[0].reason.startswith("third_party/xla/revision.bzl changed")
    assert origins(planned(main, base_version="nightly", from_source="all")) == ["source"] * 3


@pytest.mark.thorough
def test_a_day_serves_for_the_wheels_that_it_has(main):
    main.upstream(nightly=24, wheels=main.bases[:2])
    assert origins(plan := planned(main)) == ["nightly", "nightly", "source"]
    assert "has no jax-cuda12-plugin" in plan.warnings[0]
    main.write("jaxlib/gpu/solver.cc")
    assert (origins(plan := planned(main)), plan.warnings) == (["nightly", "nightly", "source"], ())


def test_commits_that_are_newer_than_the_last_fetch_are_not_the_users(main):
    fetched = main.upstream(nightly=23)
    main.upstream(nightly=24)
    main.git("update-ref", "refs/remotes/origin/main", fetched)
    assert origins(planned(main)) == ["nightly"] * 3


@pytest.mark.thorough
@pytest.mark.parametrize("remote", ["upstream", None])
def test_commits_on_a_forks_main_are_the_users(main, remote):
    commit = main.upstream(nightly=24)
    main.write("jaxlib/gpu/solver.cc")
    main.git("commit", "--all", "-m", "mine", "--author=me <me@example.invalid>")
    main.git("update-ref", "refs/remotes/origin/main", "HEAD")
    if remote:
        main.git("update-ref", f"refs/remotes/{remote}/main", commit)
    else:
        main.git("config", "user.email", "me@example.invalid")
    assert (origins(plan := planned(main)), plan.warnings) == (["nightly", "nightly", "source"], ())


@pytest.mark.thorough
def test_a_shallow_clone_finds_the_next_days_nightly(main, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2026-12-23T18:00:00Z")
    for number in range(15, 25):
        main.upstream(nightly=number)
    main.git("clone", "--depth=1", main.root.as_uri(), tmp_path / "shallow")
    assert f"nightly {day(24)}" in planned(main, jax_source=tmp_path / "shallow").text


@pytest.mark.thorough
def test_a_clone_in_the_cache_folder_shows_added_files(main, monkeypatch):
    fake_executor.install(monkeypatch.setattr)
    main.upstream(nightly=24)
    main.upstream("jaxlib/gpu/new.cc")
    flags = {"enable_cuda": True, "python_version": "3.11"}
    result = api.build(jax_source=f"{main.root.as_uri()}@main", **flags)
    assert origins(result) == ["nightly", "nightly", "source"]
    assert origins(planned(main, output_path=main.root.parent)) == origins(result)


def test_a_failed_download_stops_the_search(main, index):
    main.upstream(nightly=24)
    index.hashes = dict.fromkeys(index.hashes, "0" * 64)
    with pytest.raises(api.JaxwrightError, match=r"(?s)SHA-256 is not.*--from_source=all"):
        planned(main)


def test_only_the_needed_pages_are_read_and_a_503_is_tried_again(main, index):
    main.upstream(nightly=24)
    index.errors = [503]
    assert origins(planned(main, enable_cuda=None)) == ["nightly"]
    pages = [path for path in index.requests if path.startswith("/simple/")]
    assert (len(pages), set(pages)) == (3, {"/simple/jax/", "/simple/jaxlib/"})


@pytest.mark.parametrize("password", ["s3cr/et", "s3cr et", "s3cr#et"])
def test_a_password_that_breaks_the_url_is_not_quoted(password):
    with pytest.raises(UsageError, match="Percent-encode") as raised:
        api.plan(nightly_index=f"http://me:{password}@127.0.0.1:9/")
    assert "s3cr" not in str(raised.value)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda i: i.hashes.pop(i.file(f"jax_cuda12_pjrt-{day(24)}")), "has no jax-cuda12-pjrt"),
        (lambda i: i.hashes.update({i.file(f"jaxlib-{day(24)}"): ""}), "gives no SHA-256 for"),
    ],
)
def test_a_day_that_cannot_be_used_is_named_and_passed_over(main, index, spoil, said):
    main.upstream(nightly=23)
    main.upstream("jaxlib/gpu/solver.cc", nightly=24)
    spoil(index)
    plan = planned(main)
    assert origins(plan) == ["nightly", "nightly", "source"]
    assert f"nightly {day(23)}" in plan.text
    assert said in plan.warnings[0]
    with pytest.raises(api.JaxwrightError, match=said):
        planned(main, base_version=day(24))


def test_a_base_with_the_wrong_hash_stops_the_build(main, index, tmp_path):
    main.upstream(nightly=24)
    index.hashes[index.file("jaxlib-")] = "0" * 64
    with pytest.raises(api.JaxwrightError, match="its SHA-256 is not the pinned one"):
        api.build(jax_source=main.root, python_version="3.11")
    assert not list(tmp_path.glob("cache/bases/*/jaxlib*"))


@pytest.mark.thorough
def test_a_wheel_from_another_commit_than_its_day_is_judged_by_its_own(main, index, monkeypatch):
    fake_executor.install(monkeypatch.setattr)
    earlier = main.upstream()
    main.upstream("jaxlib/jit.cc", nightly=24)
    index.add(day(24), earlier, main.bases[:1])
    result = api.build(jax_source=main.root, enable_cuda=True, python_version="3.11")
    assert [(wheel.origin, wheel.reason) for wheel in result.wheels] == [
        ("source", "jaxlib/jit.cc changed"),
        ("source", "its base does not say which commit it is from"),
        ("nightly", "nothing in it changed"),
    ]


@pytest.mark.parametrize("is_listening", [False, True])
def test_an_index_that_cannot_be_reached_stops_the_build(main, monkeypatch, is_listening):
    monkeypatch.setenv("PIP_DEFAULT_TIMEOUT", "0.1")
    monkeypatch.setenv("PIP_RETRIES", "1")
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if is_listening:
            dead.listen(20)
        url = f"http://me:hunter2@127.0.0.1:{dead.getsockname()[1]}"
        with pytest.raises(api.JaxwrightError, match="cannot be reached") as raised:
            planned(main, nightly_index=url)
        assert "--from_source=all" in raised.value.hint
        assert "hunter2" not in str(raised.value)
        assert origins(planned(main, nightly_index=url, from_source="all")) == ["source"] * 3


def test_with_no_checkout(main, index, monkeypatch, tmp_path, workspace):
    commit = main.upstream(nightly=22)
    main.upstream(nightly=24, wheels=main.bases[:1])
    flags = {"enable_cuda": True, "python_version": "3.11"}
    plan = api.plan(base_version="nightly", **flags)
    assert plan.text.count(f"nightly {day(22)}") == 3
    assert f"{day(24)} has no jax-cuda12-pjrt" in plan.warnings[0]
    assert f"nightly {day(24)}" in api.plan(base_version="nightly", python_version="3.11").text
    with pytest.raises(UsageError, match=f"has no {day(23)}.\nIt has {day(22)} and {day(24)}"):
        api.plan(base_version=day(23), **flags)
    with pytest.raises(UsageError, match="turned off"):
        api.plan(base_version="nightly", nightly_index="", **flags)

    monkeypatch.setattr(type(workspace), "find", lambda _: replace(workspace, lock_folder=tmp_path))
    index.password = "hunter2"
    (path,) = api.lock("nightly", nightly_index=index.url.replace("//", "//me:hunter2@"))
    lock = json.loads(path.read_text())
    assert (lock["version"], lock["commit"], len(lock["wheels"])) == (day(22), commit, 4)
    assert "127.0.0.1" not in path.read_text()
    assert origins(api.plan(base_version=day(22), **flags)) == ["nightly"] * 3

    index.password, index.hashes[index.file(f"jaxlib-{day(22)}")] = "", "0" * 64
    with pytest.raises(api.JaxwrightError, match="not the file that is pinned already"):
        api.lock(day(22))


def test_a_release_that_we_have_not_pinned_is_pinned_on_first_use(main, index, monkeypatch):
    commit = main.upstream()
    main.git("tag", f"jax-v{NEXT}")
    wheels = {path.name.replace("0.10.2", NEXT): "0" * 64 for path in main.bases}
    lock = {"version": NEXT, "commit": commit, "jax_requires_jaxlib": "", "wheels": wheels}
    monkeypatch.setattr(releases, "look_up", lambda *_: ReleaseLock.from_fields(lock))
    assert (origins(planned(main)), index.requests) == (["release"] * 3, [])
    main.git("tag", "--delete", f"jax-v{NEXT}")
    assert origins(planned(main)) == ["release"] * 3
    assert f"{NEXT}+<fingerprint>" in planned(main, from_source="jaxlib").text
    main.git("checkout", "HEAD~")
    assert f"{NEXT}.dev0+<fingerprint>" in planned(main, nightly_index="").text
