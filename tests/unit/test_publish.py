import errno
import itertools
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.version import Version

from fake_wheels import LINUX, base_wheel, layered
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import HashedFile, sha256_of
from jaxwright.host.pythons import Interpreter
from jaxwright.pipeline import manifest, summary
from jaxwright.pipeline.built import BuiltWheel, MatchingJax
from jaxwright.pipeline.install import to_update
from jaxwright.pipeline.plan import Origin
from jaxwright.pipeline.publish import check_folder, publish
from jaxwright.release import pages
from jaxwright.wheel.archive import Member
from jaxwright.wheel.standalone import Standalone

SET = ["jaxlib", "jax-cuda12-pjrt", "jax-cuda12-plugin"]


@pytest.fixture
def dist(tmp_path):
    return tmp_path / "di st"


@pytest.fixture
def build(tmp_path, dist):
    numbers = itertools.count()
    dist.mkdir()

    def run(names, suffix="+a", timestamp=0, **base):
        folder = tmp_path / str(next(numbers))
        options = {"suffix": suffix, "timestamp": timestamp}
        paths = [layered(base_wheel(folder, n, **base), folder / "out", **options) for n in names]
        return publish(
            Context(),
            [BuiltWheel(HashedFile(p, sha256_of(p)), Origin("file")) for p in paths],
            dist,
        )

    return run


def names(dist):
    return sorted("-".join(path.name.split("-")[:2]) for path in dist.glob("*.whl"))


def snapshot(dist):
    return {path.name: path.read_bytes() for path in dist.iterdir()}


def test_install_takes_an_earlier_wheel_only_as_an_update(build, tmp_path):
    build(SET)
    info = tmp_path / "site/jax_cuda12_pjrt-0.10.2.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: jax-cuda12-pjrt\nVersion: 0.10.2\n")
    earlier = {entry.name: entry.file for entry in build(["jaxlib"], "+b").kept}
    environment = replace(Interpreter.running(Context()), site_packages=str(info.parent))
    assert len(earlier) == 2
    assert to_update(environment, earlier) == [earlier["jax-cuda12-pjrt"]]


def test_a_rebuild_replaces_its_wheel_and_keeps_the_rest_of_the_set(build, dist):
    build(SET)
    published = build(["jaxlib"], "+b")
    assert names(dist) == [
        "jax_cuda12_pjrt-0.10.2+a",
        "jax_cuda12_plugin-0.10.2+a",
        "jaxlib-0.10.2+b",
    ]
    assert (len(published.changed), len(published.kept)) == (1, 2)


def test_an_unchanged_wheel_is_not_touched(build, dist):
    (entry,) = build(["jaxlib"]).built
    before = (dist / entry.file).stat()
    assert build(["jaxlib"]).changed == []
    assert (dist / entry.file).stat().st_ino == before.st_ino


def test_new_bytes_under_the_same_name_count_as_changed(build, dist):
    build(["jaxlib"])
    (entry,) = build(["jaxlib"], timestamp=1700000000).changed
    assert sha256_of(dist / entry.file) == entry.sha256


@pytest.mark.parametrize(
    ("wheels", "base", "left"),
    [
        (["jaxlib"], {"version": "0.11.2"}, ["jaxlib-0.11.2+a"]),
        (
            ["jaxlib"],
            {"tag": f"cp312-cp312-{LINUX}"},
            ["jax_cuda12_pjrt-0.10.2+a", "jaxlib-0.10.2+a"],
        ),
        (["jax-cuda13-pjrt"], {}, ["jax_cuda13_pjrt-0.10.2+a", "jaxlib-0.10.2+a"]),
    ],
)
def test_our_wheels_of_another_set_go(build, dist, capsys, wheels, base, left):
    build(SET)
    build(wheels, **base)
    assert names(dist) == left
    assert "does not fit the new set" in capsys.readouterr().out


def test_files_that_we_did_not_put_there_stay(build, dist, capsys):
    (entry,) = build(["jaxlib"]).built
    (dist / entry.file).write_text("the user's now")
    official = base_wheel(dist)
    build(["jaxlib"], "+b")
    assert official.exists()
    assert (dist / entry.file).read_text() == "the user's now"
    assert capsys.readouterr().err.count("was not put there by jaxwright") == 2


def test_a_strangers_file_of_the_same_name_stops_the_build(build, dist):
    content = (official := base_wheel(dist)).read_bytes()
    with pytest.raises(UsageError, match="same name"):
        build(["jaxlib"], suffix="")
    assert official.read_bytes() == content


def test_a_full_disk_costs_no_earlier_wheel(build, dist, monkeypatch):
    build(SET)
    before, real, room = snapshot(dist), shutil.copyfile, iter([True, True, False])

    def copy_until_full(source, destination):
        real(source, destination)
        if not next(room):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfile", copy_until_full)
    with pytest.raises(OSError, match="No space"):
        build(SET, "+b")
    assert snapshot(dist) == before


@pytest.mark.parametrize("steps", range(16))
def test_the_next_run_mends_a_kill_at_any_step(build, dist, monkeypatch, capsys, steps):
    build(SET)
    left = iter(range(steps))

    def dying(operation):
        def run(path, *args, **kwargs):
            # Once the steps run out nothing more happens, not even clean-up, as after SIGKILL.
            if next(left, None) is None:
                raise SystemExit
            return operation(path, *args, **kwargs)

        return run

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", dying(Path.replace))
        patch.setattr(Path, "unlink", dying(Path.unlink))
        try:
            build(SET, "+b")
        except SystemExit:
            assert steps < 15, "the loop has to outlast the steps that there are"
    assert len(build(SET, "+c").changed) == 3
    assert [name.partition("+")[2] for name in names(dist)] == ["c", "c", "c"]
    assert not list(dist.glob("*.part"))
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("text", "message"), [("{", "is damaged"), ('{"schema": 99}', "Upgrade jaxwright")]
)
def test_a_manifest_that_we_cannot_read_is_left_alone(build, dist, text, message):
    build(["jaxlib"])
    (dist / manifest.FILE_NAME).write_text(text)
    before = snapshot(dist)
    with pytest.raises(JaxwrightError, match=message):
        build(["jaxlib"], "+b")
    assert snapshot(dist) == before


def test_the_summary_says_when_the_set_will_not_resolve(build):
    text = "\n".join(
        summary.how_to_install(build(["jaxlib"], ".dev1"), MatchingJax(is_published=False))
    )
    assert "no published jax accepts jaxlib 0.10.2.dev1" in text


def test_the_first_install_of_half_a_cuda_set(build):
    assert "'jax-cuda12-plugin[with-cuda]==0.10.2'" in "".join(
        summary.how_to_install(build(SET[1:2]), MatchingJax())
    )
    assert "Build both" in "".join(summary.how_to_install(build(SET[2:], ".dev1"), MatchingJax()))


def test_the_output_folder_cannot_swallow_an_input(build, dist):
    (entry,) = build(["jaxlib"]).built
    with pytest.raises(UsageError, match="would replace it"):
        check_folder(dist, [dist / entry.file], [])
    with pytest.raises(UsageError, match="which is being packed"):
        check_folder(dist, [], [dist.parent])


def test_a_build_takes_from_a_matrix_release_only_what_clashes_with_it(build, dist, tmp_path):
    paths = [
        layered(base_wheel(tmp_path, name, tag=f"{abi}-{abi}-{LINUX}"), tmp_path / "r", suffix="+r")
        for name in ("jaxlib", "jax-cuda12-plugin")
        for abi in ("cp311", "cp312")
    ]
    wheels = [BuiltWheel(HashedFile.of(path), Origin("file")) for path in paths]
    (sums := tmp_path / "sums").write_text(pages.checksums(wheel.output for wheel in wheels))
    publish(Context(), wheels, dist, {"SHA256SUMS": sums})
    released = {name: data for name, data in snapshot(dist).items() if "manifest" not in name}

    own = Standalone("mine", "", "any", "mine", []).write(tmp_path)
    publish(Context(), [BuiltWheel(HashedFile.of(own))], dist)
    assert snapshot(dist).items() > released.items()

    build(["jaxlib"], "+b")
    assert names(dist)[:2] == ["jax_cuda12_plugin-0.10.2+r", "jaxlib-0.10.2+b"]
    assert (dist / own.name).exists()
    assert not (dist / "SHA256SUMS").exists()


def test_a_projects_wheel_replaces_only_that_for_its_python_and_cuda(dist, tmp_path):
    def add(version, minor):
        module = Member.from_bytes(f"m.cpython-3{minor}-x86_64-linux-gnu.so", b"")
        path = Standalone("mine", "", LINUX, "m", [module]).write(tmp_path, Version(version))
        publish(Context(), [BuiltWheel(HashedFile.of(path))], dist)

    dist.mkdir()
    for version, minor in [("1+cu12", 12), ("1+cu13", 12), ("1+cu12", 13), ("2+cu12", 12)]:
        add(version, minor)
    found = sorted(path.name.split("-")[1:3] for path in dist.glob("*.whl"))
    assert found == [["1+cu12", "cp313"], ["1+cu13", "cp312"], ["2+cu12", "cp312"]]
