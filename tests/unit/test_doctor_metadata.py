"""The doctor's checks that start no process, on packages that are only laid out on disk."""

import json
import os
import shlex
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fake_wheels import record_hash
from jaxwright.checks.doctor import cache, files, machine, packages, shadows
from jaxwright.checks.doctor.context import DoctorContext
from jaxwright.checks.doctor.session import Session
from jaxwright.checks.inspection import conda
from jaxwright.checks.inspection.fix_commands import results_of
from jaxwright.checks.inspection.installation import Installation
from jaxwright.checks.inspection.scheduler import Check, run_checks
from jaxwright.host.context import Context

CUDNN = "nvidia/cudnn/lib/libcudnn.so.9"
ON_DISK = (packages.versions, packages.cuda_majors, packages.requirements, files.recorded)


class Site:
    def __init__(self, root):
        self.root, self.environ = root, {"PATH": ""}
        self.installation = Installation(Path("py"), "3.12.1", [root], root.parent)
        self.add("pip", "25")
        self.add("jax", "0.10.2", "jaxlib>=0.10.1,<=0.10.2", files={"jax/__init__.py": "#"})

    def add(self, name, version, *requirements, files={}, installer="pip"):  # noqa: B006
        info = self.root / f"{name.replace('-', '_')}-{version}.dist-info"
        headers = [f"Version: {version}", *(f"Requires-Dist: {r}" for r in requirements)]
        record = [f"{n},{record_hash(text.encode())},{len(text)}" for n, text in files.items()]
        records = {"METADATA": headers, "RECORD": [*record, "RECORD,,"], "INSTALLER": [installer]}
        written = {info / name: "\n".join(lines) for name, lines in records.items()}
        for path, text in (written | {self.root / n: text for n, text in files.items()}).items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return info

    def add_cuda(self, major, version):
        cudnn = f"nvidia-cudnn-cu{major}"
        self.add(f"jax-cuda{major}-pjrt", version)
        self.add(f"jax-cuda{major}-plugin", version, f'{cudnn}>=9.8; extra == "with-cuda"')
        self.add(cudnn, "9.9", files={CUDNN: "x" * major})

    def results(self, *checks, cache="", **changes):
        installation, context = replace(self.installation, **changes), Context(environ=self.environ)
        hiding = shadows.find(installation, self.environ, packages.count_faults)
        session = Session(context, hiding.installation, [], self.root, 1)
        doctor = DoctorContext(session, hiding.findings, cache)
        outcomes = run_checks(context, doctor, [Check(c.__name__, c) for c in checks])
        return results_of(hiding.installation, self.environ, outcomes)

    def result(self, check, cache="", **changes):
        return self.results(check, cache=cache, **changes)[0]


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "my site")


@pytest.mark.parametrize("version", ["0.10.1", "0.10.2+jw12ab", "0.10.2.dev20260101"])
def test_suffixes_and_an_older_jaxlib_that_jax_accepts_are_sound(site, version):
    site.add("jaxlib", version)
    site.add_cuda(12, f"{version[:6]}+other")
    assert {site.result(check).status for check in (*ON_DISK, files.strays)} == {"pass"}


def test_the_package_that_downgraded_jax_is_named(site):
    site.add("jaxlib", "0.10.2")
    site.add_cuda(12, "0.11.2")
    site.add("trainer", "1", "jax<0.11")
    site.add("innocent", "1", "jax>=0.4", "jax<0.5; python_version < '3.9'", "jax<0.5; extra=='x'")
    result = site.result(packages.versions)
    assert (
        "jaxlib 0.11.2.\ntrainer 1 pins jax<0.11, so it has to change too.\nThese" in result.detail
    )
    assert result.fix.endswith(
        "install jax-cuda12-pjrt==0.10.2 jax-cuda12-plugin==0.10.2 jax==0.10.2"
    )


def test_a_wrong_jaxlib_moves_to_the_release_of_the_cuda_wheels(site):
    site.add("jaxlib", "0.6.0")
    assert site.result(packages.versions).fix == "py -m pip install 'jaxlib<=0.10.2,>=0.10.1'"
    site.add_cuda(12, "0.10.2")
    assert site.result(packages.versions).fix == "py -m pip install jaxlib==0.10.2"


def test_a_patched_release_is_sound_only_with_its_own_jaxlib(site):
    shutil.rmtree(site.root / "jax-0.10.2.dist-info")
    site.add("jax", "0.10.2+1.jw12", "jaxlib==0.10.2+1.jw12")
    info = site.add("jaxlib", "0.10.2+1.jw12")
    site.add_cuda(12, "0.10.2+1.jw12")
    assert site.result(packages.versions).status == "pass"
    shutil.rmtree(info)
    site.add("jaxlib", "0.10.2")
    assert site.result(packages.versions).fix == "py -m pip install jaxlib==0.10.2+1.jw12"


def test_a_full_temporary_folder_is_named(tmp_path, monkeypatch):
    assert machine.temporary_folder({"TMPDIR": str(tmp_path)}) is None
    make = tempfile.TemporaryFile
    full = lambda dir: open("/dev/full", "wb") if dir == str(tmp_path) else make(dir=dir)  # noqa: E731, PTH123, SIM115
    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    found = machine.temporary_folder({"TMPDIR": str(tmp_path)})
    assert (found.detail[-17:], found.steps[0].variable) == ("(TMPDIR) is full.", "TMPDIR")


@pytest.mark.parametrize(("first", "last"), [("0.10.1", "0.10.2"), ("0.10.2", "0.10.1")])
def test_of_two_records_the_one_that_the_files_do_not_match_is_set_aside(site, first, last):
    stale = site.add("jaxlib", first, files={"jaxlib/a.py": "1", "jaxlib/old/b.py": ""})
    site.add("jaxlib", last, files={"jaxlib/a.py": "22"})
    mismatch, damage = site.results(packages.versions, files.recorded)
    assert shlex.split(mismatch.fix)[-3:] == [
        f"{site.root}/set-aside.old",
        stale.name,
        "jaxlib/old",
    ]
    assert damage.status == "pass"


def test_an_old_jax_names_its_jaxlib_in_an_extra(site):
    shutil.rmtree(site.root / "jax-0.10.2.dist-info")
    site.add("jax", "0.4.23", "jaxlib==0.4.19; extra == 'minimum-jaxlib'")
    site.add("jaxlib", "0.6.0")
    assert site.result(packages.versions).fix == "py -m pip install 'jaxlib<=0.4.23,>=0.4.19'"


def test_a_scipy_that_is_too_old_for_numpy_is_left_to_the_installer(site):
    site.add("jaxlib", "0.10.2", "scipy", "numpy>=2")
    site.add("scipy", "1.11", "numpy<1.28")
    site.add("numpy", "2.1")
    assert site.result(packages.requirements).fix == "py -m pip install scipy jax==0.10.2"


@pytest.mark.parametrize(
    ("version", "installer", "changes", "why"),
    [
        ("0.10.2", "debian", {}, "by debian, and may not be pip's"),
        ("0.10.2", "", {}, "by an unknown tool"),
        ("0.10.2", "pip", {"is_externally_managed": True}, "may not be pip's"),
        ("0.10.2", "pip", {"prefix": Path("/elsewhere")}, "may not be pip's"),
        ("0.10.2+jw12ab", "pip", {}, "its wheel is not at hand"),
    ],
)
def test_what_pip_may_not_own_or_cannot_get_gets_no_command(site, version, installer, changes, why):
    site.add("jaxlib", version, files={"jaxlib/a.py": "one"}, installer=installer)
    (site.root / "jaxlib/a.py").write_text("two")
    result = site.result(files.recorded, **changes)
    assert (result.status, result.fix) == ("fail", "")
    assert why in result.detail


def test_many_edited_files_are_kept_as_one_folder(site):
    edited = {f"jaxlib/{number}.py": "" for number in range(6)}
    site.add("jaxlib", "0.10.2", files=edited)
    for name in edited:
        (site.root / name).write_text("mine")
    keep = ["cp", "-Rp", f"{site.root}/jaxlib", f"{site.root}/jaxlib.edited", "&&", "py"]
    assert shlex.split(site.result(files.recorded).fix)[:6] == keep


def test_a_package_in_the_user_site_is_reinstalled_there(site):
    site.add("jaxlib", "0.10.2", files={"jaxlib/a.so": "one"})
    (site.root / "jaxlib/a.so").unlink()
    assert " install --user --force" in site.result(files.recorded, user_site=site.root).fix


@pytest.mark.parametrize(
    ("in_user_site", "installed", "status"),
    [("0.6.0", "0.10.2", "fail"), ("0.10.1", "0.10.2", "warn"), ("0.10.2", "0.6.0", "pass")],
)
def test_the_user_site_is_blamed_unless_it_is_needed(
    site, tmp_path, in_user_site, installed, status
):
    site.add("jaxlib", installed, files={"jaxlib/__init__.py": ""})
    root, site.root = site.root, tmp_path / "user"
    site.add("jaxlib", in_user_site, files={"jaxlib/__init__.py": ""})
    changes = {"user_site": site.root, "search_path": [site.root, root]}
    strays, versions = site.results(files.strays, packages.versions, **changes)
    assert (strays.status, versions.status) == (status, "pass")
    assert strays.fix == "export PYTHONNOUSERSITE=1" * (status != "pass")


def test_files_are_no_strays_beside_a_package_that_lists_none(site):
    (site.add("jaxlib", "0.10.2", files={"jaxlib/a.py": ""}) / "RECORD").unlink()
    assert site.result(files.strays).status == "skip"


def test_a_projects_package_in_the_working_folder_is_not_moved(site, tmp_path):
    (tmp_path / "jax").mkdir()
    (tmp_path / "jax/__init__.py").touch()
    (tmp_path / "pyproject.toml").touch()
    result = site.result(files.strays)
    assert (result.status, result.fix) == ("warn", "")
    assert "Run Python in a folder other" in result.detail


@pytest.mark.parametrize("tool", ["conda", "mamba", "micromamba"])
def test_the_tool_that_made_a_conda_environment_is_the_one_advised(tmp_path, tool):
    for name in ("conda", "mamba", "micromamba"):
        (tmp_path / name).touch(0o755)
    (tmp_path / "conda-meta").mkdir()
    (tmp_path / "conda-meta/history").write_text(f"# cmd: /gone/bin/{tool} install jax\n")
    assert conda.tool_for(tmp_path, {"PATH": str(tmp_path)}) == tool
    assert conda.tool_for(tmp_path, {"PATH": "/gone", "CONDA_EXE": f"{tmp_path}/conda"})
    assert conda.tool_for(tmp_path, {"PATH": "/gone"}) is None


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("jaxlib was built using AVX instructions, which your CPU and/or", "This CPU lacks AVX."),
        ("with baseline optimizations: \n(X86_V2) but your machine doesn't", "lacks X86_V2"),
        ("Python was killed by SIGILL", "This CPU lacks an instruction"),
        ("/lib/libc.so.6: version `GLIBC_2.27' not found", "libc.so.6 is too old to have GLIBC"),
        ("[Errno 24] Too many open files", "open files is limited to 20 (ulimit -n)"),
        ("Thread tf_XLAEigen creation via pthread_create() failed", "its limit on processes"),
        ("Python was killed by SIGKILL", "runs out of memory"),
    ],
)
def test_a_cause_in_the_machine(site, said, cause):
    installation = replace(site.installation, limits={"NOFILE": (20, 20)})
    (found,) = machine.causes(installation, {}, said)
    assert cause in found.detail
    assert not found.steps


@pytest.mark.parametrize(
    ("needed", "kept", "removed"), [("", 13, 12), ("nvidia-cudnn-cu12", 12, 13)]
)
def test_removing_a_cuda_major_restores_the_files_that_both_had(site, needed, kept, removed):
    site.add("jaxlib", "0.10.2")
    site.add_cuda(12, "0.10.2")
    site.add_cuda(13, "0.10.2")
    site.add("torch", "2", needed)
    assert site.result(packages.cuda_majors).fix == (
        f"py -m pip uninstall -y jax-cuda{removed}-pjrt jax-cuda{removed}-plugin "
        f"nvidia-cudnn-cu{removed} && "
        f"py -m pip install --force-reinstall --no-deps nvidia-cudnn-cu{kept}==9.9"
    )
    assert "nvidia-cudnn-cu13 9.9 also installs" in site.result(files.recorded).detail


def test_a_plugin_that_wants_another_jax_and_a_missing_requirement(site):
    site.add("jaxlib", "0.10.2", "scipy>=1.13")
    site.add("metal", "1", "jax<0.5", files={"jax_plugins/metal.py": ""})
    assert site.result(packages.requirements).detail.splitlines() == [
        "jaxlib 0.10.2 needs scipy>=1.13, which is not installed.",
        "metal 1 needs jax<0.5, but jax 0.10.2 is installed.",
    ]


@pytest.mark.parametrize(("installer", "status"), [("pip", "fail"), ("conda", "pass")])
def test_conda_patches_files_after_record_is_written(site, installer, status):
    site.add("jaxlib", "0.10.2", files={"jaxlib/a.so": "one"}, installer=installer)
    (site.root / "jaxlib/a.so").write_text("two")
    assert site.result(files.recorded).status == status
    (site.root / "jaxlib/a.so").unlink()
    assert "a.so is missing" in site.result(files.recorded).detail


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(
    st.sampled_from(
        ["METADATA", "RECORD", "entry_points.txt", "jaxwright.json", "direct_url.json"]
    ),
    st.one_of(
        st.binary(),
        st.text('[]{}\n,=:."1/ ').map(str.encode),
        st.sampled_from([b"[jax_plugins]\n?", b'{"compiled": 1}', b"Version: ?", b"..,sha256=,1"]),
    ),
)
def test_damaged_metadata_gives_a_result(site, name, content):
    info = site.add("jaxlib", "0.10.2", files={"jaxlib/__init__.py": ""})
    (info / name).write_bytes(content)
    (site.root / "jaxlib/__init__.py").write_text("changed")
    assert all(site.result(check).detail for check in (*ON_DISK, files.strays))


KEYS = st.sampled_from(["library", "platform", "handlers", "architectures", "compiled", "path"])
JSON = st.recursive(st.none() | st.just("a"), lambda v: st.lists(v) | st.dictionaries(KEYS, v))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(JSON, JSON)
def test_json_of_the_wrong_shape_is_passed_over(site, described, built):
    names = ("jax_plugins/a/plugin.json", "jax_plugins/a/cpu/targets.json")
    info = site.add("a", "1", files=dict.fromkeys(names, json.dumps(described)))
    (info / "jaxwright.json").write_text(json.dumps(built))
    installation = replace(site.installation)
    assert [plugin.module for plugin in installation.named_plugins] == ["jax_plugins.a"]
    assert not installation.has_our_kernel("cpu")
    assert not installation.packages["a"].built_plugin_modules


def test_a_cache_folder_that_cannot_be_written(site, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    assert "file is not a folder" in site.result(cache.folder, f"{tmp_path}/file/cache").detail
    assert site.result(cache.folder, f"{tmp_path}/new/cache").status == "pass"
    assert site.result(cache.folder, "gs://bucket").status == "skip"
    if os.getuid() == 0:  # Who may write anywhere.
        monkeypatch.setattr(os, "access", lambda path, _: path.stat().st_mode & 0o200)
    (tmp_path / "locked").mkdir(0o555)
    assert site.result(cache.folder, f"{tmp_path}/locked").fix == f"chmod u+rwx {tmp_path}/locked"


@pytest.mark.parametrize(
    ("parent_mode", "mode", "exposed"),
    [(0o755, 0o777, "a/b"), (0o777, 0o755, "a"), (0o1777, 0o755, None), (0o755, 0o775, None)],
)
def test_a_cache_folder_that_everyone_can_write(site, tmp_path, parent_mode, mode, exposed):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a").chmod(parent_mode)
    (tmp_path / "a/b").chmod(mode)
    result = site.result(cache.folder, f"{tmp_path}/a/b")
    assert result.fix == (f"chmod o-w {tmp_path / exposed}" if exposed else "")
