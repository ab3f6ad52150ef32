import os

import pytest
from packaging.tags import parse_tag

from fake_wheels import LINUX, base_wheel
from jaxwright.errors import NeedsSourceError, UsageError
from jaxwright.host.abi import Python


@pytest.mark.parametrize(
    ("minor", "argv", "file"),
    [
        (11, [], "jaxlib-0.10.2-cp311-cp311"),
        (12, [], "jaxlib-0.12.1-cp312-cp312"),
        (11, ["--python_version=3.14-ft"], "jaxlib-0.12.1-cp314-cp314t"),
        (13, ["--base_version=0.10.2"], "jaxlib-0.10.2-cp313-cp313"),
        (12, ["--base_version=0.11.2"], "jaxlib-0.11.2-cp312-cp312"),
    ],
)
def test_the_base_follows_the_python(plan, minor, argv, file):
    assert plan(*argv, minor=minor).sets[0].layered[0].base.prebuilt.file == f"{file}-{LINUX}.whl"


def test_only_what_a_wheel_needs_is_fetched(plan):
    pjrt, kernels = plan("--wheels=jax-cuda-pjrt"), plan("--wheels=jax-cuda-plugin")
    assert (len(pjrt.sets[0].bases), pjrt.sets[0].kernels.toolchains) == (1, {})
    assert [base.project.name for base in kernels.sets[0].bases] == ["jax-cuda12-plugin", "jaxlib"]
    assert set(kernels.sets[0].kernels.toolchains) == {"cxx", "nvcc"}


def test_a_file_sets_the_release_and_cuda_of_the_rest(plan, tmp_path):
    file = base_wheel(tmp_path, "jax-cuda13-pjrt", "0.11.2+mine")
    wheels = plan("--enable_cuda", "--base_wheels", file, minor=12).sets[0].layered
    assert [(w.base.project.name, w.base.origin.name, w.base.version.public) for w in wheels] == [
        ("jaxlib", "release", "0.11.2"),
        ("jax-cuda13-pjrt", "file", "0.11.2"),
        ("jax-cuda13-plugin", "release", "0.11.2"),
    ]


def test_a_folder_gives_the_wheel_that_fits(plan, tmp_path):
    fits = base_wheel(tmp_path / "w")
    other = base_wheel(tmp_path / "w", tag=f"cp312-cp312-{LINUX}")
    made = plan("--base_wheels", tmp_path / "w")
    assert made.sets[0].layered[0].base.prebuilt == fits
    assert str(other) in made.notes[0]


@pytest.mark.parametrize(
    ("wheels", "message"),
    [
        ([{"tag": "cp311-cp311-win_amd64"}], "for the platform win_amd64"),
        ([{"tag": "cp311-cp311-manylinux_2_27_aarch64"}], "for the platform"),
        ([{"tag": f"cp312-cp312-{LINUX}"}], "--python_version=3.12"),
        ([{}, {"name": "jax-cuda12-pjrt", "version": "0.10.1"}], "do not match"),
        ([{"tag": f"cp313-abi3-{LINUX}"}], "cp313-abi3"),
        ([{"files": {"jaxlib/version.py": '_version = "0.9.0"'}}], "its code is 0.9.0"),
        ([{}, {"version": "0.10.2+b"}], "Name one"),
        ([{"version": "0.13.0.dev1"}], "no base for jax-cuda12-pjrt 0.13.0.dev1"),
    ],
)
def test_bases_that_do_not_fit_are_refused(plan, tmp_path, wheels, message):
    files = [base_wheel(tmp_path, **wheel) for wheel in wheels]
    with pytest.raises(UsageError, match=message):
        plan("--enable_cuda", "--base_wheels", *files)


@pytest.mark.parametrize(
    ("settings", "version"),
    [
        ("TYPE=release", "0.12.1"),
        ("TYPE=release VERSION_SUFFIX=-rc1", "0.12.1rc1"),
        ("TYPE=snapshot", "0.12.1.dev0+selfbuilt"),
        ("TYPE=nightly BUILD_DATE=2027-01-31", "0.12.1.dev20270131"),
        ("TYPE=custom BUILD_DATE=20270131 GIT_HASH=00abcdef12345", "0.12.1.dev20270131+abcdef123"),
        ("TYPE=custom GIT_HASH=abc VERSION_SUFFIX=.x", "0.12.1+abc.x"),
    ],
)
def test_upstreams_version_settings_work_from_anywhere(plan, workspace, settings, version):
    pairs = [f"ML_WHEEL_{setting}" for setting in settings.split()]
    assert str(plan(minor=12, **dict(pair.split("=") for pair in pairs)).sets[0].version) == version
    assert (
        str(plan(*(f"--bazel_options=--repo_env={p}" for p in pairs), minor=12).sets[0].version)
        == version
    )
    workspace.user_rc.write_text("".join(f"common --repo_env {pair}\r\n" for pair in pairs))
    assert str(plan(minor=12).sets[0].version) == version


@pytest.mark.parametrize(
    "environment",
    [{"ML_WHEEL_TYPE": "nightly"}, {"ML_WHEEL_TYPE": "beta"}, {"SOURCE_DATE_EPOCH": "today"}],
)
def test_bad_version_settings_are_named(plan, environment):
    with pytest.raises(UsageError, match=next(iter(environment))):
        plan(**environment)


@pytest.mark.parametrize(
    ("minor", "suffix", "accepted"),
    [(12, "+a", True), (12, ".dev1", False), (12, ".post1", False), (11, ".dev1", True)],
)
def test_we_know_whether_jax_will_take_the_version(plan, minor, suffix, accepted):
    assert plan(f"--version_suffix={suffix}", minor=minor).sets[0].accepted_by_jax is accepted


def test_the_users_configs_are_judged_by_what_they_hold(plan, workspace):
    workspace.user_rc.write_text("build:ci --jobs 4 --disk_cache=/c\nbuild:fast --copt=-O3\n")
    assert plan("--bazel_options=--config=ci").notes == ()
    with pytest.raises(NeedsSourceError, match="--copt=-O3"):
        plan("--bazel_options=--config=fast")


def test_the_command_line_beats_the_users_rc_file(plan, workspace):
    workspace.user_rc.write_text("build --repo_env=ML_WHEEL_TYPE=snapshot")
    assert str(plan("--bazel_options=--repo_env=ML_WHEEL_TYPE=release").sets[0].version) == "0.10.2"


def test_a_named_rc_file_is_judged_too(plan, tmp_path):
    (tmp_path / "rc").write_text("build --override_repository=xla=/xla")
    with pytest.raises(NeedsSourceError, match="override_repository"):
        plan(f"--bazel_startup_options=--bazelrc={tmp_path / 'rc'}")


def test_architectures_are_normalised(plan):
    made = plan("--enable_cuda", "--cuda_compute_capabilities=SM_90a, 8.0;sm_80,sm_100")
    assert made.sets[0].kernels.architectures == ("compute_80", "sm_90a", "sm_100")


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return folder


def test_overlay_files_go_to_their_wheels_and_later_folders_win(plan, tmp_path):
    clutter = ["jaxlib/__pycache__/a.pyc", "jaxlib/.a.py.swp", ".git/HEAD", ".DS_Store"]
    first = write(tmp_path / "1", "jaxlib/a.py", "jax_plugins/xla_cuda12/b.py", *clutter)
    second = write(tmp_path / "2", "jaxlib/a.py")
    wheels = plan("--enable_cuda", f"--overlay={first}", f"--overlay={second}").sets[0].layered
    assert [[file.source for file in wheel.overlay] for wheel in wheels] == [
        [second / "jaxlib/a.py"],
        [first / "jax_plugins/xla_cuda12/b.py"],
        [],
    ]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("xla_client.py", "belongs to no wheel"),
        ("numpy/core.py", "belongs to no wheel"),
        ("jaxlib-0.10.2.dist-info/METADATA", "belongs to no wheel"),
        ("jax_cuda12_plugin/a.py", "jax-cuda12-plugin, which is not being built"),
        ("jaxlib/a\nb.py", "no wheel can hold"),
    ],
)
def test_an_overlay_file_with_no_place_is_refused(plan, tmp_path, name, message):
    with pytest.raises(UsageError, match=message):
        plan(f"--overlay={write(tmp_path / 'o', name)}")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.symlink_to("missing"), "broken link"),
        (lambda path: path.symlink_to("."), "a folder that contains it"),
        (os.mkfifo, "not a readable file"),
        (lambda path: write(path, "1", "2"), "more than 2 files"),
    ],
)
def test_an_overlay_that_cannot_be_read_is_refused(plan, tmp_path, monkeypatch, make, message):
    monkeypatch.setattr("jaxwright.wheel.overlay.MAX_FILES", 2)
    make(write(tmp_path / "o", "jaxlib/a.py") / "jaxlib" / "odd")
    with pytest.raises(UsageError, match=message):
        plan(f"--overlay={tmp_path / 'o'}")


@pytest.mark.parametrize(
    ("python", "tag", "fits"),
    [
        ("3.14", "cp312-abi3", True),
        ("3.14t", "cp312-abi3", False),
        ("3.14t", "cp314-cp314", False),
        ("3.14t", "py3-none", True),
        ("3.11", "cp312-abi3", False),
        ("3.12", "py313-none", False),
    ],
)
def test_a_python_runs_what_pip_would_install(python, tag, fits):
    assert Python.parse(python).runs(parse_tag(f"{tag}-any")) == fits


def test_clutter_is_left_out_of_an_overlay(plan, tmp_path):
    clutter = """
        .ipynb_checkpoints/a-checkpoint.py .a.py.kate-swp .nfs0001 a.py.orig a.py.rej a.py.bak
        a.py.edited .ruff_cache/0 any/CACHEDIR.TAG any/cached env/pyvenv.cfg env/a.py
    """
    kept = ["jaxlib/.libs/liba.so.1", "jaxlib/a.py", "jaxlib/original.py"]
    at_the_top = [".mypy_cache/3.11/a.json", ".envrc", ".github/ci.yml", "notes.orig"]
    for name in (*(f"jaxlib/{name}" for name in clutter.split()), *kept, *at_the_top):
        (tmp_path / "overlay" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "overlay" / name).touch()
    (recipe,) = plan("--overlay=overlay").sets[0].layered
    assert [file.installed_path for file in recipe.overlay] == kept
